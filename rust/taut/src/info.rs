//! What networks, plans and engines say of themselves.

use std::collections::BTreeMap;

use crate::{ffi, sys, DataType, Result};

c_enum! {
    /// How the float32 parts of a network are computed.
    #[derive(Default)]
    Precision {
        #[default]
        Fp32 = TAUT_PRECISION_FP32,
        Tf32 = TAUT_PRECISION_TF32,
        Fp16 = TAUT_PRECISION_FP16,
        Bf16 = TAUT_PRECISION_BF16,
        Int8 = TAUT_PRECISION_INT8,
        Fp8 = TAUT_PRECISION_FP8,
    }
}

/// An input, an output, a weight or a value of a network.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TensorInfo {
    /// Its name in the network.
    pub name: String,
    /// The type of its elements.
    pub data_type: DataType,
    /// A size is -1 where only a run tells.
    pub shape: Vec<i64>,
    /// Each as a number, a name, or a formula of names.
    pub sizes: Vec<String>,
}

impl TensorInfo {
    pub(crate) unsafe fn from_c(raw: &sys::TautTensorInfo) -> Result<Self> {
        Ok(Self {
            name: unsafe { ffi::text(raw.name) },
            data_type: DataType::from_c(raw.type_)?,
            shape: unsafe { ffi::list(raw.shape, raw.rank) }.to_vec(),
            sizes: unsafe { ffi::texts(raw.sizes, raw.rank) },
        })
    }
}

/// The shapes that one input may take. Kernels are tuned most carefully for `opt`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct ShapeRange {
    pub min: Vec<i64>,
    pub opt: Vec<i64>,
    pub max: Vec<i64>,
}

/// The shapes that a set of kernels is tuned for. A dynamic size that it leaves out is unbounded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct OptimizationProfile {
    /// By the inputs' names.
    pub ranges: BTreeMap<String, ShapeRange>,
}

impl OptimizationProfile {
    /// One that bounds nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// The profile with a range for one more input.
    #[must_use]
    pub fn with(mut self, input: &str, min: &[i64], opt: &[i64], max: &[i64]) -> Self {
        let range = ShapeRange { min: min.into(), opt: opt.into(), max: max.into() };
        self.ranges.insert(input.into(), range);
        self
    }
}

/// An output that lives in an input's memory, as a key/value cache does.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct State {
    pub input: String,
    pub output: String,
}

#[derive(Debug)]
pub(crate) struct Description {
    pub inputs: Vec<TensorInfo>,
    pub optional_inputs: Vec<TensorInfo>,
    pub outputs: Vec<TensorInfo>,
    pub weights: Vec<TensorInfo>,
    pub watchables: Vec<TensorInfo>,
    pub profiles: Vec<OptimizationProfile>,
    pub states: Vec<State>,
    pub targets: Vec<String>,
    pub precision: Precision,
    pub is_stripped: bool,
    pub ranks: usize,
}

impl Description {
    /// `describe` must be one of the C interface's calls of that name.
    pub unsafe fn new(
        describe: impl FnOnce(&mut *const sys::TautDescription) -> sys::TautStatus,
    ) -> Result<Self> {
        unsafe {
            let raw = ffi::Made::new(describe)?;
            let infos = |first, count| ffi::each(first, count, |one| TensorInfo::from_c(one));
            let mut profiles: Vec<OptimizationProfile> = Vec::new();
            for range in ffi::each(raw.ranges, raw.range_count, |range| Ok(*range))? {
                profiles.resize_with(profiles.len().max(range.profile + 1), Default::default);
                let shape = |first| ffi::list(first, range.rank).to_vec();
                let (min, opt, max) = (shape(range.min), shape(range.opt), shape(range.max));
                let ranges = &mut profiles[range.profile].ranges;
                ranges.insert(ffi::text(range.input), ShapeRange { min, opt, max });
            }
            Ok(Self {
                inputs: infos(raw.inputs, raw.input_count)?,
                optional_inputs: infos(raw.optional_inputs, raw.optional_input_count)?,
                outputs: infos(raw.outputs, raw.output_count)?,
                weights: infos(raw.weights, raw.weight_count)?,
                watchables: infos(raw.watchables, raw.watchable_count)?,
                profiles,
                states: ffi::each(raw.states, raw.state_count, |state| {
                    Ok(State { input: ffi::text(state.input), output: ffi::text(state.output) })
                })?,
                targets: ffi::texts(raw.targets, raw.target_count),
                precision: Precision::from_c(raw.precision)?,
                is_stripped: raw.is_stripped != 0,
                ranks: raw.ranks as usize,
            })
        }
    }
}
