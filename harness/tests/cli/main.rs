//! The program as users call it, in all that needs no cgroup.
