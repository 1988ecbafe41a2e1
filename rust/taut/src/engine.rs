use std::ptr;
use std::sync::Arc;

use crate::allocator::Lent;
use crate::ffi::{given, Handle, Texts};
use crate::info::Description;
use crate::{sys, Allocator, Context, ContextOptions, Device, Plan, Result, Task, TensorInfo};

#[derive(Debug)]
struct Loaded {
    handle: Handle<sys::TautEngine>,
    device: Device,
    description: Arc<Description>,
    /// After the handle, whose end calls it.
    _allocator: Option<Arc<Lent>>,
}

/// A plan's weights and kernels on a device. Its clones and its contexts share them.
#[derive(Clone, Debug)]
pub struct Engine(Arc<Loaded>);

impl Engine {
    /// Loads a plan. One that has no code for the device needs `Builder::retarget` first.
    pub fn new(plan: &Plan, device: Device) -> Task<Result<Self>> {
        Self::load(plan.clone(), device, None, None)
    }

    /// The allocator serves the weights on a GPU, and contexts that have none of their own.
    pub fn with_allocator(
        plan: &Plan,
        device: Device,
        allocator: Arc<dyn Allocator>,
    ) -> Task<Result<Self>> {
        Self::load(plan.clone(), device, Some(Lent::new(allocator)), None)
    }

    /// The weights take only so much of a GPU's memory, such as "25%", "2GiB" or "auto". The rest
    /// are streamed from host memory.
    pub fn with_weight_budget(plan: &Plan, device: Device, budget: &str) -> Task<Result<Self>> {
        Self::load(plan.clone(), device, None, Some(budget.to_owned()))
    }

    fn load(
        plan: Plan,
        device: Device,
        allocator: Option<Arc<Lent>>,
        budget: Option<String>,
    ) -> Task<Result<Self>> {
        Task::spawn(move |_| {
            let mut texts = Texts::default();
            let lent = allocator.as_ref().map(Lent::to_c);
            let options = sized!(TautEngineOptions {
                allocator: lent.as_ref().map_or(ptr::null(), |lent| lent),
                weight_budget: budget.map_or(Ok(ptr::null()), |text| texts.add(&text))?
            });
            let handle = unsafe {
                Handle::new(sys::taut_engine_destroy, |engine| {
                    sys::taut_engine_create(plan.get(), device.to_c(), &options, engine)
                })
            }?;
            let description = plan.description.clone();
            Ok(Self(Arc::new(Loaded { handle, device, description, _allocator: allocator })))
        })
    }

    pub(crate) fn get(&self) -> *const sys::TautEngine {
        self.0.handle.get()
    }

    /// Makes a context with the default options.
    pub fn create_context(&self) -> Result<Context> {
        self.create_context_with(ContextOptions::default())
    }

    /// The same, with options.
    pub fn create_context_with(&self, options: ContextOptions) -> Result<Context> {
        Context::new(self.clone(), options)
    }

    /// A context's, for inputs of these shapes. Those that the plan fixes may be left out.
    pub fn needed_memory_bytes(&self, shapes: &[(&str, &[i64])]) -> Result<usize> {
        let mut texts = Texts::default();
        let inputs = shapes
            .iter()
            .map(|(name, shape)| {
                Ok(sized!(TautTensor {
                    name: texts.add(name)?,
                    rank: shape.len(),
                    shape: shape.as_ptr()
                }))
            })
            .collect::<Result<Vec<_>>>()?;
        let bytes = given(|bytes| unsafe {
            sys::taut_engine_needed_memory_bytes(self.get(), inputs.as_ptr(), inputs.len(), bytes)
        })?;
        Ok(bytes as usize)
    }

    /// The network's tensors that pass between kernels, which a context's watcher can see.
    pub fn watchable_tensors(&self) -> Result<Vec<TensorInfo>> {
        Ok(unsafe { Description::new(|made| sys::taut_engine_describe(self.get(), made)) }?
            .watchables)
    }

    /// Where it is loaded.
    pub fn device(&self) -> Device {
        self.0.device
    }

    /// In the network's order.
    pub fn inputs(&self) -> &[TensorInfo] {
        &self.0.description.inputs
    }

    /// Those of the inputs that have a default, which a run takes unless it is given a value.
    pub fn optional_inputs(&self) -> &[TensorInfo] {
        &self.0.description.optional_inputs
    }

    /// In the network's order.
    pub fn outputs(&self) -> &[TensorInfo] {
        &self.0.description.outputs
    }
}
