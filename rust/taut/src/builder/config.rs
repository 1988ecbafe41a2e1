use std::fmt;
use std::path::PathBuf;

use crate::{DataType, OptimizationProfile, Precision, State, Tensors};

c_enum! {
    /// How hard a build looks for the fastest kernels.
    Effort {
        /// Picks them by rule, and times nothing.
        Quick = TAUT_EFFORT_QUICK,
        Normal = TAUT_EFFORT_NORMAL,
        Thorough = TAUT_EFFORT_THOROUGH,
    }
}

c_enum! {
    /// How much of an activation's range its 8 bits span.
    CalibrationMethod {
        Max = TAUT_CALIBRATION_MAX,
        Percentile = TAUT_CALIBRATION_PERCENTILE,
        Entropy = TAUT_CALIBRATION_ENTROPY,
    }
}

/// How far a build has come.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct Progress {
    /// Such as "compiling" or "tuning".
    pub phase: String,
    pub done: u64,
    pub total: u64,
}

/// Where an int8 or fp8 plan learns the ranges of its activations.
#[non_exhaustive]
pub struct Calibration {
    /// Typical inputs. A batch may have any number of rows.
    pub batches: Option<Box<dyn Iterator<Item = Tensors> + Send>>,
    /// By default all that was seen.
    pub method: CalibrationMethod,
    /// For that method. By default 99.99.
    pub percentile: f64,
    /// Whether an int8 matmul evens out the ranges of its input's channels, as it does by default.
    pub smoothing: bool,
    /// A file, which is written if there are batches and read if not.
    pub cache: Option<PathBuf>,
    /// Keeps as few layers in 16 bits as hold each output's relative error under this.
    pub max_error: Option<f64>,
}

impl Default for Calibration {
    fn default() -> Self {
        let method = CalibrationMethod::Max;
        Self {
            batches: None,
            method,
            percentile: 99.99,
            smoothing: true,
            cache: None,
            max_error: None,
        }
    }
}

pub(super) type Watcher = Box<dyn FnMut(Progress) -> bool + Send>;

/// The options of a build. Begin with the default, and set what should differ.
#[non_exhaustive]
pub struct BuilderConfig {
    /// By default fp32.
    pub precision: Precision,
    /// Gives every floating-point input and output this type instead of the network's own.
    pub io_type: Option<DataType>,
    /// A run's shapes must lie inside one of these. Each has kernels tuned for it.
    pub profiles: Vec<OptimizationProfile>,
    /// A folder that keeps tuning results and compiled kernels for later builds.
    pub timing_cache: Option<PathBuf>,
    /// Builds for these architectures, such as "sm_90", without using a device.
    pub targets: Vec<String>,
    /// Whether cuBLASLt, cuDNN and oneDNN are candidates, as they are by default.
    pub vendor_libraries: bool,
    /// Whether the kernels that only Hopper GPUs run are candidates, as they are by default.
    pub hopper_kernels: bool,
    /// The threads that CPU kernels are timed with. 0: one for each core.
    pub threads: u16,
    /// Is called as the build advances, and returns false to cancel it.
    pub progress: Option<Watcher>,
    /// The precisions of the nodes with these names, in which `*` and `?` are wildcards.
    pub precision_overrides: Vec<(String, Precision)>,
    /// For int8 and fp8.
    pub calibration: Calibration,
    /// Int8 or int4: packs the weights of matmuls and embedding tables, and needs no data.
    pub weight_type: Option<DataType>,
    /// By default normal.
    pub effort: Effort,
    /// The most bytes that cuBLASLt, cuDNN or a plugin may ask for in one step.
    pub workspace_limit: Option<u64>,
    /// The outputs that are to live in inputs' memory.
    pub states: Vec<State>,
    /// Whether a refit can replace the weights.
    pub refittable: bool,
    /// Whether an output with a row for each token is 0 where the attention mask hides the token.
    pub zero_padded_outputs: bool,
}

impl Default for BuilderConfig {
    fn default() -> Self {
        Self {
            precision: Precision::Fp32,
            io_type: None,
            profiles: Vec::new(),
            timing_cache: None,
            targets: Vec::new(),
            vendor_libraries: true,
            hopper_kernels: true,
            threads: 0,
            progress: None,
            precision_overrides: Vec::new(),
            calibration: Calibration::default(),
            weight_type: None,
            effort: Effort::Normal,
            workspace_limit: None,
            states: Vec::new(),
            refittable: false,
            zero_padded_outputs: false,
        }
    }
}

impl BuilderConfig {
    /// The default, in this precision.
    pub fn new(precision: Precision) -> Self {
        Self { precision, ..Self::default() }
    }

    /// The config with one more profile.
    #[must_use]
    pub fn with_profile(mut self, profile: OptimizationProfile) -> Self {
        self.profiles.push(profile);
        self
    }
}

impl fmt::Debug for Calibration {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Calibration").field("method", &self.method).finish_non_exhaustive()
    }
}

impl fmt::Debug for BuilderConfig {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("BuilderConfig")
            .field("precision", &self.precision)
            .field("profiles", &self.profiles)
            .finish_non_exhaustive()
    }
}
