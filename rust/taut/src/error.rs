use std::fmt;

use crate::{ffi, sys};

c_enum! {
    /// The kind of a failure, as in `<taut/error.h>`.
    ErrorCode {
        InvalidArgument = TAUT_INVALID_ARGUMENT,
        InvalidModel = TAUT_INVALID_MODEL,
        Unsupported = TAUT_UNSUPPORTED,
        InvalidPlan = TAUT_INVALID_PLAN,
        IncompatiblePlan = TAUT_INCOMPATIBLE_PLAN,
        Io = TAUT_IO,
        DeviceUnavailable = TAUT_DEVICE_UNAVAILABLE,
        Cancelled = TAUT_CANCELLED,
        OutOfMemory = TAUT_OUT_OF_MEMORY,
        DeviceFault = TAUT_DEVICE_FAULT,
        Internal = TAUT_INTERNAL,
        MissingPlugin = TAUT_MISSING_PLUGIN,
        PluginFailed = TAUT_PLUGIN_FAILED,
        CommunicationFailed = TAUT_COMMUNICATION_FAILED,
        Overflow = TAUT_OVERFLOW,
    }
}

/// A failure. It prints as a message that names the place, the rule and the values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    code: ErrorCode,
    message: String,
}

/// What a call that can fail returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// The kind of failure.
    pub fn code(&self) -> ErrorCode {
        self.code
    }

    pub(crate) fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::InvalidArgument, message)
    }

    pub(crate) fn unknown(kind: &str, number: i32) -> Self {
        let message = format!("the library is newer than this crate, which has no {kind} {number}");
        Self::new(ErrorCode::Unsupported, message)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// For the status of this thread's last call.
pub(crate) fn check(status: sys::TautStatus) -> Result<()> {
    if status == sys::TAUT_OK {
        return Ok(());
    }
    let code = ErrorCode::from_c(status).unwrap_or(ErrorCode::Internal);
    Err(Error::new(code, unsafe { ffi::text(sys::taut_last_error()) }))
}
