//! Each test runs on the first GPU, or on the CPU if there is none.

mod building;
mod devices;
mod futures;
mod running;
mod small;
