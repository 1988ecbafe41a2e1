use std::fmt;
use std::str::FromStr;

use crate::ffi::{self, c_text, given, Made};
use crate::{sys, Error, Result};

/// Where plans are tuned and run. It parses from "auto", "cpu", "cuda" or "cuda:N".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// The host's processor and memory.
    Cpu,
    /// The NVIDIA GPU of this number.
    Cuda(u16),
}

/// What a device is. The `fast_` members say which types its hardware multiplies faster than fp32.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct DeviceInfo {
    pub name: String,
    /// What plans are keyed by, such as "sm_90".
    pub architecture: String,
    pub memory_bytes: u64,
    pub processors: usize,
    pub fast_fp16: bool,
    pub fast_bf16: bool,
    pub fast_int8: bool,
    pub fast_fp8: bool,
}

impl Device {
    /// The first GPU that can be used, or else the CPU. Under `mpirun`, only the rank's own counts.
    pub fn auto() -> Self {
        "auto".parse().unwrap_or(Self::Cpu)
    }

    /// Describes the device, or says why it cannot be used.
    pub fn info(self) -> Result<DeviceInfo> {
        let info = unsafe { Made::new(|made| sys::taut_device_query(self.to_c(), made)) }?;
        Ok(DeviceInfo {
            name: unsafe { ffi::text(info.name) },
            architecture: unsafe { ffi::text(info.architecture) },
            memory_bytes: info.memory_bytes as u64,
            processors: info.processors as usize,
            fast_fp16: info.fast_fp16 != 0,
            fast_bf16: info.fast_bf16 != 0,
            fast_int8: info.fast_int8 != 0,
            fast_fp8: info.fast_fp8 != 0,
        })
    }

    pub(crate) fn from_c(raw: sys::TautDevice) -> Self {
        match raw.kind {
            sys::TAUT_CPU => Self::Cpu,
            _ => Self::Cuda(raw.index as _),
        }
    }

    pub(crate) fn to_c(self) -> sys::TautDevice {
        match self {
            Self::Cpu => sys::TautDevice { kind: sys::TAUT_CPU, index: 0 },
            Self::Cuda(index) => sys::TautDevice { kind: sys::TAUT_CUDA, index: index.into() },
        }
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let text = c_text(name)?;
        let parsed = given(|device| unsafe { sys::taut_device_parse(text.as_ptr(), device) })?;
        match (parsed.kind, parsed.index.try_into()) {
            (sys::TAUT_CPU, _) => Ok(Self::Cpu),
            (sys::TAUT_CUDA, Ok(index)) => Ok(Self::Cuda(index)),
            _ => Err(Error::invalid(format!("there is no device {name:?}"))),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => write!(out, "cpu"),
            Self::Cuda(index) => write!(out, "cuda:{index}"),
        }
    }
}
