//! A worker process. It talks to the supervisor in lines of JSON on its standard streams:
//!
//! 1. It reads an [`Assignment`], starts its threads behind a gate, and answers [`Reply::Ready`].
//! 2. It reads the instant that the trial starts at, and opens the gate.
//! 3. It reads any line after the window, answers [`Reply::Done`], and waits to be killed.
//!    The client of a server answers unasked, once it has its last answers.

use std::fmt::Display;
use std::io::{self, BufRead, Write};
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::net::UnixStream;

use nix::sys::resource::{UsageWho, getrusage};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::executor::{FEWER_THREADS, NativeExecutor};
use crate::http::{ClientOrders, HttpClient};
use crate::time::{MILLISECOND, Nanos};
use crate::{Plan, Record};

/// How long threads go on after the window, for the supervisor to read the kernel's counters.
pub const GRACE: Nanos = 15 * MILLISECOND;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub plan: Plan,
    pub process: usize,
    pub iterations_per_s: f64,
    /// Each of its connections, with its inherited end of that socket pair.
    pub sockets: Vec<(usize, RawFd)>,
    /// With these, the process is the client of a user's server.
    pub client: Option<ClientOrders>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Ready,
    Done(Box<Record>),
    Failed(String),
}

fn reply(reply: &Reply) -> io::Result<()> {
    let mut line = serde_json::to_vec(reply)?;
    line.push(b'\n');
    io::stdout().write_all(&line)
}

/// Ends the worker from any thread, with the cause for the supervisor to report.
pub(super) fn fail(cause: impl Display) -> ! {
    let _ = reply(&Reply::Failed(cause.to_string()));
    std::process::exit(1)
}

fn receive<T: DeserializeOwned>() -> io::Result<T> {
    let mut line = String::new();
    io::stdin().lock().read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

fn context_switches() -> io::Result<u64> {
    let usage = getrusage(UsageWho::RUSAGE_SELF)?;
    Ok((usage.voluntary_context_switches() + usage.involuntary_context_switches()) as u64)
}

fn run_trial() -> io::Result<()> {
    nix::sys::prctl::set_name(c"throttlelab")?;
    let assignment: Assignment = receive()?;
    if let Some(orders) = &assignment.client {
        let client = HttpClient::connect(orders, &assignment.plan)?;
        reply(&Reply::Ready)?;
        reply(&Reply::Done(Box::new(client.run(&assignment.plan, receive()?)?)))?;
        return receive();
    }
    // SAFETY: the supervisor left these descriptors open for us, and nothing else here owns them.
    let own = |&(connection, fd): &(usize, RawFd)| (connection, unsafe { UnixStream::from_raw_fd(fd) });
    let executor = NativeExecutor::prepare(&assignment, assignment.sockets.iter().map(own).collect())?;
    let switches_before = context_switches()?;
    reply(&Reply::Ready)?;
    executor.open(receive()?);
    receive::<()>()?;
    let context_switches = context_switches()? - switches_before;
    reply(&Reply::Done(Box::new(Record { context_switches, ..executor.close() })))?;
    receive()
}

/// The whole life of a worker process.
pub fn serve() -> ! {
    // A thread that died quietly would leave a plausible, wrong record.
    std::panic::set_hook(Box::new(|panic| match panic.payload_as_str() {
        // A new thread maps this by itself, so it may be the first to find no room.
        Some(cause) if cause.contains("alternative stack") => {
            fail(format_args!("cannot start threads: {cause}; {FEWER_THREADS}"))
        }
        _ => fail(panic),
    }));
    match run_trial() {
        Ok(()) => std::process::exit(0),
        Err(error) => fail(error),
    }
}
