use std::collections::BTreeMap;
use std::{fmt, ops};

use crate::{DeviceBuffer, Error};

/// The device memory of a run, by the names of inputs and outputs. A run takes it, and gives it
/// back when it is complete.
///
/// An output's buffer is given its type and shape by the run, which makes a new one if there is
/// none, or none with room. So runs that pass the same bindings on stop allocating.
#[derive(Debug, Default)]
pub struct Bindings {
    pub(crate) buffers: BTreeMap<String, DeviceBuffer>,
    pub(crate) lengths: BTreeMap<String, i64>,
}

impl Bindings {
    /// Empty ones.
    pub fn new() -> Self {
        Self::default()
    }

    /// Returns the buffer that had the name.
    pub fn insert(&mut self, name: &str, buffer: DeviceBuffer) -> Option<DeviceBuffer> {
        self.buffers.insert(name.into(), buffer)
    }

    /// Takes a buffer out.
    pub fn remove(&mut self, name: &str) -> Option<DeviceBuffer> {
        self.buffers.remove(name)
    }

    /// The buffer that has the name.
    pub fn get(&self, name: &str) -> Option<&DeviceBuffer> {
        self.buffers.get(name)
    }

    /// The same, to set its shape.
    pub fn get_mut(&mut self, name: &str) -> Option<&mut DeviceBuffer> {
        self.buffers.get_mut(name)
    }

    /// Says how much of a state that grows is filled. Its buffer, under the name of its input, has
    /// the capacity along that axis. A run leaves the length as it is.
    pub fn set_state_length(&mut self, input: &str, length: i64) {
        self.lengths.insert(input.into(), length);
    }
}

impl<'a, const N: usize> From<[(&'a str, DeviceBuffer); N]> for Bindings {
    fn from(buffers: [(&'a str, DeviceBuffer); N]) -> Self {
        buffers.into_iter().collect()
    }
}

impl<S: Into<String>> FromIterator<(S, DeviceBuffer)> for Bindings {
    fn from_iter<I: IntoIterator<Item = (S, DeviceBuffer)>>(buffers: I) -> Self {
        let buffers = buffers.into_iter().map(|(name, buffer)| (name.into(), buffer)).collect();
        Self { buffers, ..Self::default() }
    }
}

impl ops::Index<&str> for Bindings {
    type Output = DeviceBuffer;

    fn index(&self, name: &str) -> &DeviceBuffer {
        self.get(name).unwrap_or_else(|| panic!("no buffer is bound to {name:?}"))
    }
}

/// A run's failure, and the bindings that it was given.
#[derive(Debug)]
#[non_exhaustive]
pub struct RunError {
    /// What went wrong.
    pub error: Error,
    /// If the run had begun, their outputs and states may have changed.
    pub bindings: Bindings,
}

impl From<RunError> for Error {
    fn from(failure: RunError) -> Self {
        failure.error
    }
}

impl fmt::Display for RunError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(out)
    }
}

impl std::error::Error for RunError {}
