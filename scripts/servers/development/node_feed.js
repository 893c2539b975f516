// A ranked feed of posts, as JSON.
import http from "node:http";
import { setTimeout as sleep } from "node:timers/promises";

async function fetchPosts(user) {
  await sleep(5); // the database
  return Array.from({ length: 2000 }, (_, id) => ({
    id,
    author: { id: id % 97, name: `user-${id % 97}` },
    text: `post ${id} for ${user}`,
    likes: (id * 7919) % 1000,
    tags: [`tag-${id % 13}`, `tag-${id % 31}`],
  }));
}

http
  .createServer(async (request, response) => {
    const user = new URL(request.url, "http://localhost").searchParams.get("user");
    const posts = await fetchPosts(user);
    posts.sort((a, b) => b.likes - a.likes);
    response.setHeader("Content-Type", "application/json");
    response.end(JSON.stringify({ user, posts }));
  })
  .listen(Number(process.argv[2]), "127.0.0.1");
