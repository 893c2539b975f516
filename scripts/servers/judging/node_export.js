// A CSV export, compressed with gzip on libuv's thread pool.
import { randomUUID } from "node:crypto";
import http from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import zlib from "node:zlib";

const gzip = promisify(zlib.gzip);

async function fetchReadings() {
  await sleep(3 + Math.random() * 5); // the database
  return Array.from({ length: 800 }, (_, i) => ({
    id: randomUUID(),
    time: new Date(Date.now() - i * 60_000),
    value: Math.random() * 40,
  }));
}

http
  .createServer(async (request, response) => {
    const rows = (await fetchReadings()).map((r) => [r.id, r.time.toISOString(), r.value.toFixed(2)].join(","));
    const body = await gzip(["id,time,value", ...rows].join("\n"));
    response.setHeader("Content-Type", "text/csv");
    response.setHeader("Content-Encoding", "gzip");
    response.end(body);
  })
  .listen(Number(process.argv[2]), "127.0.0.1");
