//! What belongs to the whole process: notes and plugins.

use std::os::raw::{c_char, c_void};
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::path::Path;
use std::ptr;
use std::sync::{Arc, Mutex};

use crate::error::check;
use crate::ffi::{self, c_path, c_text, lock};
use crate::{sys, Result};

c_enum! {
    /// How much a note matters. Failures are not logged: they are returned.
    #[derive(PartialOrd, Ord)]
    Severity {
        Verbose = TAUT_VERBOSE,
        Info = TAUT_INFO,
        Warning = TAUT_WARNING,
    }
}

type Logger = Arc<dyn Fn(Severity, &str) + Send + Sync>;

static LOGGER: Mutex<Option<Logger>> = Mutex::new(None);

unsafe extern "C" fn log(_: *mut c_void, severity: i32, message: *const c_char) {
    let logger = lock(&LOGGER).clone();
    let severity = Severity::from_c(severity).unwrap_or(Severity::Warning);
    let message = unsafe { ffi::text(message) };
    let _ = catch_unwind(AssertUnwindSafe(|| logger.map(|logger| logger(severity, &message))));
}

/// Replaces the logger, which at first prints warnings to stderr. It must not call Taut.
pub fn set_logger(logger: impl Fn(Severity, &str) + Send + Sync + 'static) -> Result<()> {
    *lock(&LOGGER) = Some(Arc::new(logger));
    check(unsafe { sys::taut_set_logger(Some(log), ptr::null_mut()) })
}

/// The release of the library in use, such as "0.1.0".
pub fn version() -> String {
    unsafe { ffi::text(sys::taut_version()) }
}

/// Registers the custom operators of a shared library.
///
/// # Safety
/// The library is run, and must keep to `<taut/plugin_api.h>`.
pub unsafe fn load_plugins(path: impl AsRef<Path>) -> Result<()> {
    let path = c_path(path.as_ref())?;
    check(unsafe { sys::taut_load_plugins(path.as_ptr()) })
}

/// Registers a custom operator that is written in Rust.
///
/// # Safety
/// It must keep to `<taut/plugin_api.h>`, and what `user` points to must last for good.
pub unsafe fn register_plugin(plugin: &sys::TautPlugin) -> Result<()> {
    check(unsafe { sys::taut_register_plugin(plugin) })
}

/// Registers an operator that is a snippet, such as "y = x / (1 + abs(x));".
pub fn register_elementwise(name: &str, source: &str, version: i32) -> Result<()> {
    let (name, source) = (c_text(name)?, c_text(source)?);
    let plugin = sys::TautPlugin {
        interface_version: sys::TAUT_PLUGIN_INTERFACE as i32,
        name: name.as_ptr(),
        version,
        source: source.as_ptr(),
        ..Default::default()
    };
    unsafe { register_plugin(&plugin) }
}
