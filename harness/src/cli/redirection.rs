//! `run -- PROGRAM < FILE`: the shell gives that input to us, and the user means it for the program.

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::PathBuf;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::{Whence, lseek};

use crate::terminal::note;

fn has_unread_data(stdin: &io::Stdin) -> bool {
    let mut waiting = [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)];
    poll(&mut waiting, PollTimeout::ZERO).is_ok()
        && waiting[0].revents().is_some_and(|seen| seen.contains(PollFlags::POLLIN))
}

/// The file that our standard input comes from. Input that cannot be opened again gets a warning.
pub fn input_file() -> Option<PathBuf> {
    let stdin = io::stdin();
    // A file that is partly read belongs to something else, such as a shell's `while read`.
    if stdin.is_terminal() || lseek(&stdin, 0, Whence::SeekCur).is_ok_and(|offset| offset > 0) {
        return None;
    }
    match std::fs::canonicalize("/proc/self/fd/0") {
        Ok(path) if path.is_file() => return Some(path),
        Ok(path) if path.as_os_str() == "/dev/null" => {}
        _ if has_unread_data(&stdin) => {
            note("warning: the program gets none of what is piped in; save that, and give it with `< FILE`")
        }
        _ => {}
    }
    None
}
