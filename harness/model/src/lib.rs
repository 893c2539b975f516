mod machine;
pub use machine::{Costs, Kernel, Machine};
