//! A config in its C form, for as long as one build lasts.

use std::os::raw::{c_char, c_void};
use std::path::PathBuf;
use std::ptr;
use std::sync::Mutex;

use super::config::Watcher;
use crate::ffi::{self, c_path, lock, Texts};
use crate::task::{IsWanted, Panics};
use crate::tensor::{named, views};
use crate::{
    sys, BuilderConfig, DataType, Error, OptimizationProfile, Progress, Result, Tensor, Tensors,
};

/// The batches to come, and the one that the library is reading.
struct Source {
    batches: Box<dyn Iterator<Item = Tensors> + Send>,
    batch: Vec<(String, Tensor)>,
    names: Texts,
    views: Vec<sys::TautTensor>,
}

impl Source {
    fn advance(&mut self) -> Result<&[sys::TautTensor]> {
        self.batch = match self.batches.next() {
            Some(batch) if batch.is_empty() => {
                return Err(Error::invalid("a calibration batch is empty"))
            }
            batch => named(batch.unwrap_or_default()),
        };
        self.names = Texts::default();
        self.views = views(&self.batch, &mut self.names)?;
        Ok(&self.views)
    }
}

struct Callbacks<'a> {
    is_wanted: IsWanted<'a>,
    watcher: Mutex<Option<Watcher>>,
    source: Mutex<Option<Source>>,
    failure: Mutex<Option<Error>>,
    panics: Panics,
}

unsafe extern "C" fn goes_on(
    user: *mut c_void,
    phase: *const c_char,
    done: i64,
    total: i64,
) -> i32 {
    let own: &Callbacks = unsafe { &*user.cast() };
    let progress =
        Progress { phase: unsafe { ffi::text(phase) }, done: done as u64, total: total as u64 };
    let watch = || lock(&own.watcher).as_mut().map_or(true, |watcher| watcher(progress));
    ((own.is_wanted)() && own.panics.catch(watch) == Some(true)).into()
}

unsafe extern "C" fn next_batch(user: *mut c_void, first: *mut *const sys::TautTensor) -> i64 {
    let own: &Callbacks = unsafe { &*user.cast() };
    let advance = || {
        let mut source = lock(&own.source);
        let views =
            source.as_mut()?.advance().map_err(|error| *lock(&own.failure) = Some(error)).ok()?;
        unsafe { *first = views.as_ptr() };
        (own.is_wanted)().then_some(views.len() as i64)
    };
    own.panics.catch(advance).flatten().unwrap_or(-1)
}

fn ranges(profiles: &[OptimizationProfile], texts: &mut Texts) -> Result<Vec<sys::TautShapeRange>> {
    let mut all = Vec::new();
    for (profile, ranges) in profiles.iter().map(|one| &one.ranges).enumerate() {
        if ranges.is_empty() && profiles.len() > 1 {
            return Err(Error::invalid(format!("profile {profile} has no range")));
        }
        for (name, range) in ranges {
            let rank = range.opt.len();
            if range.min.len() != rank || range.max.len() != rank {
                return Err(Error::invalid(format!(
                    "the shapes of {name:?} differ in rank: {range:?}"
                )));
            }
            let (min, opt, max) = (range.min.as_ptr(), range.opt.as_ptr(), range.max.as_ptr());
            all.push(sized!(TautShapeRange {
                input: texts.add(name)?,
                rank,
                min,
                opt,
                max,
                profile
            }));
        }
    }
    Ok(all)
}

fn path(given: &Option<PathBuf>, texts: &mut Texts) -> Result<*const c_char> {
    given.as_ref().map_or(Ok(ptr::null()), |given| Ok(texts.keep(c_path(given)?)))
}

/// In C, 0 stands for the default.
fn type_or_none(given: Option<DataType>) -> Result<i32> {
    match given {
        Some(DataType::Bool) => Err(Error::invalid("io_type and weight_type cannot be Bool")),
        _ => Ok(given.map_or(0, |data_type| data_type as i32)),
    }
}

fn positive(number: f64, what: &str) -> Result<f64> {
    (number > 0.0)
        .then_some(number)
        .ok_or_else(|| Error::invalid(format!("{what} must be above 0, not {number}")))
}

/// Calls `build` with a config that cancels it when it is no longer wanted.
pub(super) fn with_config<T>(
    mut config: BuilderConfig,
    is_wanted: IsWanted,
    build: impl FnOnce(&sys::TautBuilderConfig) -> Result<T>,
) -> Result<T> {
    let source = config.calibration.batches.take().map(|batches| {
        let (batch, names, views) = Default::default();
        Source { batches, batch, names, views }
    });
    let next_batch = source.as_ref().map(|_| next_batch as _);
    let (watcher, source) = (Mutex::new(config.progress.take()), Mutex::new(source));
    let (failure, panics, mut texts) = Default::default();
    let callbacks = Callbacks { is_wanted, watcher, source, failure, panics };
    let user = &callbacks as *const Callbacks as *mut c_void;

    let ranges = ranges(&config.profiles, &mut texts)?;
    let targets = texts.add_all(&config.targets)?;
    let (mut overrides, mut states) = (Vec::new(), Vec::new());
    for (nodes, precision) in &config.precision_overrides {
        let (nodes, precision) = (texts.add(nodes)?, *precision as i32);
        overrides.push(sized!(TautPrecisionOverride { nodes, precision }));
    }
    for state in &config.states {
        let (input, output) = (texts.add(&state.input)?, texts.add(&state.output)?);
        states.push(sized!(TautState { input, output }));
    }
    let given = &config.calibration;
    let calibration = sized!(TautCalibration {
        next_batch,
        user,
        method: given.method as i32,
        no_smoothing: (!given.smoothing).into(),
        percentile: positive(given.percentile, "percentile")?,
        cache: path(&given.cache, &mut texts)?,
        max_error: given.max_error.map_or(Ok(0.0), |most| positive(most, "max_error"))?
    });
    let limit = config.workspace_limit.map(|bytes| i64::try_from(bytes).unwrap_or(i64::MAX));
    let outcome = build(&sized!(TautBuilderConfig {
        precision: config.precision as i32,
        effort: config.effort as i32,
        io_type: type_or_none(config.io_type)?,
        weight_type: type_or_none(config.weight_type)?,
        ranges: ranges.as_ptr(),
        range_count: ranges.len(),
        timing_cache: path(&config.timing_cache, &mut texts)?,
        targets: targets.as_ptr(),
        target_count: targets.len(),
        no_vendor_libraries: (!config.vendor_libraries).into(),
        no_hopper_kernels: (!config.hopper_kernels).into(),
        threads: config.threads.into(),
        refittable: config.refittable.into(),
        progress: Some(goes_on),
        user,
        precision_overrides: overrides.as_ptr(),
        precision_override_count: overrides.len(),
        calibration: &calibration,
        workspace_limit: limit.as_ref().map_or(ptr::null(), |bytes| bytes),
        states: states.as_ptr(),
        state_count: states.len(),
        zero_padded_outputs: config.zero_padded_outputs.into()
    }));
    callbacks.panics.resume();
    let failure = lock(&callbacks.failure).take();
    failure.map_or(outcome, Err)
}
