use std::path::PathBuf;
use std::sync::Arc;

use crate::error::check;
use crate::ffi::{self, c_path, Handle, Made};
use crate::info::Description;
use crate::{sys, OptimizationProfile, Precision, Result, State, Task, TensorInfo};

/// A network's portable form, and tuned code for one or more architectures. It never changes, so
/// its clones share it. It holds GPU code, so trust it as you would a program.
#[derive(Clone, Debug)]
pub struct Plan {
    handle: Arc<Handle<sys::TautPlan>>,
    pub(crate) description: Arc<Description>,
}

impl Plan {
    /// `create` must be one of the C interface's calls that make a plan.
    pub(crate) unsafe fn new(
        create: impl FnOnce(&mut *mut sys::TautPlan) -> sys::TautStatus,
    ) -> Result<Self> {
        let handle = unsafe { Handle::new(sys::taut_plan_destroy, create) }?;
        let description =
            unsafe { Description::new(|made| sys::taut_plan_describe(handle.get(), made)) }?;
        Ok(Self { handle: Arc::new(handle), description: Arc::new(description) })
    }

    pub(crate) fn get(&self) -> *const sys::TautPlan {
        self.handle.get()
    }

    /// Copies a file into memory, and checks it.
    pub fn load(path: impl Into<PathBuf>) -> Task<Result<Self>> {
        let path = c_path(&path.into());
        Task::spawn(move |_| {
            let path = path?;
            unsafe { Self::new(|plan| sys::taut_plan_load(path.as_ptr(), plan)) }
        })
    }

    /// Reads what `serialize` or `save` wrote.
    pub fn deserialize(data: impl AsRef<[u8]> + Send + 'static) -> Task<Result<Self>> {
        Task::spawn(move |_| {
            let data = data.as_ref();
            unsafe {
                Self::new(|plan| sys::taut_plan_deserialize(data.as_ptr().cast(), data.len(), plan))
            }
        })
    }

    /// Replaces the file in one step: a failure leaves what was there.
    pub fn save(&self, path: impl Into<PathBuf>) -> Task<Result<()>> {
        let (plan, path) = (self.clone(), c_path(&path.into()));
        Task::spawn(move |_| {
            let path = path?;
            check(unsafe { sys::taut_plan_save(plan.get(), path.as_ptr()) })
        })
    }

    /// The bytes of its file.
    pub fn serialize(&self) -> Task<Result<Vec<u8>>> {
        let plan = self.clone();
        Task::spawn(move |_| plan.to_bytes())
    }

    pub(crate) fn to_bytes(&self) -> Result<Vec<u8>> {
        let made = unsafe { Made::new(|made| sys::taut_plan_serialize(self.get(), made)) }?;
        Ok(unsafe { ffi::list(made.data.cast(), made.bytes) }.to_vec())
    }

    /// In the network's order.
    pub fn inputs(&self) -> &[TensorInfo] {
        &self.description.inputs
    }

    /// Those of the inputs that have a default, which a run takes unless it is given a value.
    pub fn optional_inputs(&self) -> &[TensorInfo] {
        &self.description.optional_inputs
    }

    /// In the network's order.
    pub fn outputs(&self) -> &[TensorInfo] {
        &self.description.outputs
    }

    /// Those that a refit can replace.
    pub fn weights(&self) -> &[TensorInfo] {
        &self.description.weights
    }

    /// A run's shapes must lie inside one of these.
    pub fn profiles(&self) -> &[OptimizationProfile] {
        &self.description.profiles
    }

    /// The outputs that live in inputs' memory.
    pub fn states(&self) -> &[State] {
        &self.description.states
    }

    /// The architectures that it has code for.
    pub fn targets(&self) -> &[String] {
        &self.description.targets
    }

    /// The one that it was built in.
    pub fn precision(&self) -> Precision {
        self.description.precision
    }

    /// How many run it together. 0 if the network did not say.
    pub fn ranks(&self) -> usize {
        self.description.ranks
    }

    /// Whether it needs a refit before it can run.
    pub fn is_stripped(&self) -> bool {
        self.description.is_stripped
    }
}
