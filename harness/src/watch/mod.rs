//! From a live group, or saved counters, to evidence.

mod evidence;
pub mod live;
mod node;
mod recorder;
pub mod saved;
mod software;
mod thread_clocks;
mod threads;

pub use evidence::{Evidence, GroupEvidence};
pub use node::cpu_times;
pub use recorder::{FINEST, Recorder};
pub use software::{Runtime, Server, Software};
pub use threads::ThreadActivity;
