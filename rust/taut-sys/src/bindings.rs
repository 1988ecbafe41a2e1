// Written by scripts/rust-bindings, from the declarations with digest bd49c4f003e909ec.
pub const TAUT_PLUGIN_INTERFACE: u32 = 1;
pub const TAUT_PLUGIN_MOST_AXES: u32 = 8;
pub type TautStatus = i32;
pub const TAUT_OK: i32 = 0;
pub const TAUT_INVALID_ARGUMENT: i32 = 1;
pub const TAUT_INVALID_MODEL: i32 = 2;
pub const TAUT_UNSUPPORTED: i32 = 3;
pub const TAUT_INVALID_PLAN: i32 = 4;
pub const TAUT_INCOMPATIBLE_PLAN: i32 = 5;
pub const TAUT_IO: i32 = 6;
pub const TAUT_DEVICE_UNAVAILABLE: i32 = 7;
pub const TAUT_CANCELLED: i32 = 8;
pub const TAUT_OUT_OF_MEMORY: i32 = 9;
pub const TAUT_DEVICE_FAULT: i32 = 10;
pub const TAUT_INTERNAL: i32 = 11;
pub const TAUT_MISSING_PLUGIN: i32 = 12;
pub const TAUT_PLUGIN_FAILED: i32 = 13;
pub const TAUT_COMMUNICATION_FAILED: i32 = 14;
pub const TAUT_OVERFLOW: i32 = 15;
pub type TautDataType = i32;
pub const TAUT_BOOL: i32 = 0;
pub const TAUT_INT8: i32 = 1;
pub const TAUT_UINT8: i32 = 2;
pub const TAUT_INT16: i32 = 3;
pub const TAUT_UINT16: i32 = 4;
pub const TAUT_INT32: i32 = 5;
pub const TAUT_UINT32: i32 = 6;
pub const TAUT_INT64: i32 = 7;
pub const TAUT_UINT64: i32 = 8;
pub const TAUT_FLOAT16: i32 = 9;
pub const TAUT_BFLOAT16: i32 = 10;
pub const TAUT_FLOAT32: i32 = 11;
pub const TAUT_FLOAT64: i32 = 12;
pub const TAUT_FLOAT8E4M3FN: i32 = 13;
pub const TAUT_FLOAT8E4M3FNUZ: i32 = 14;
pub const TAUT_FLOAT8E5M2: i32 = 15;
pub const TAUT_FLOAT8E5M2FNUZ: i32 = 16;
pub const TAUT_FLOAT8E8M0: i32 = 17;
pub const TAUT_FLOAT4E2M1: i32 = 18;
pub const TAUT_INT4: i32 = 19;
pub const TAUT_UINT4: i32 = 20;
pub const TAUT_INT2: i32 = 21;
pub const TAUT_UINT2: i32 = 22;
pub type TautPrecision = i32;
pub const TAUT_PRECISION_FP32: i32 = 0;
pub const TAUT_PRECISION_TF32: i32 = 1;
pub const TAUT_PRECISION_FP16: i32 = 2;
pub const TAUT_PRECISION_BF16: i32 = 3;
pub const TAUT_PRECISION_INT8: i32 = 4;
pub const TAUT_PRECISION_FP8: i32 = 5;
pub const TAUT_CPU: i32 = 0;
pub const TAUT_CUDA: i32 = 1;
#[repr(C)]
pub struct TautDevice {
    pub kind: i32,
    pub index: i32,
}
impl Default for TautDevice {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
pub struct TautDeviceInfo {
    pub struct_size: usize,
    pub name: *const ::std::os::raw::c_char,
    pub architecture: *const ::std::os::raw::c_char,
    pub memory_bytes: i64,
    pub processors: i32,
    pub fast_fp16: i32,
    pub fast_bf16: i32,
    pub fast_int8: i32,
    pub fast_fp8: i32,
}
impl Default for TautDeviceInfo {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
pub struct TautTensor {
    pub struct_size: usize,
    pub name: *const ::std::os::raw::c_char,
    pub type_: TautDataType,
    pub device: TautDevice,
    pub rank: usize,
    pub shape: *const i64,
    pub strides: *const i64,
    pub data: *mut ::std::os::raw::c_void,
}
impl Default for TautTensor {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct TautTensorList {
    pub struct_size: usize,
    pub tensors: *const *const TautTensor,
    pub count: usize,
}
impl Default for TautTensorList {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
pub struct TautTensorInfo {
    pub struct_size: usize,
    pub name: *const ::std::os::raw::c_char,
    pub type_: TautDataType,
    pub rank: usize,
    pub shape: *const i64,
    pub sizes: *const *const ::std::os::raw::c_char,
}
impl Default for TautTensorInfo {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct TautShapeRange {
    pub struct_size: usize,
    pub input: *const ::std::os::raw::c_char,
    pub rank: usize,
    pub min: *const i64,
    pub opt: *const i64,
    pub max: *const i64,
    pub profile: usize,
}
impl Default for TautShapeRange {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct TautState {
    pub struct_size: usize,
    pub input: *const ::std::os::raw::c_char,
    pub output: *const ::std::os::raw::c_char,
}
impl Default for TautState {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
pub struct TautDescription {
    pub struct_size: usize,
    pub inputs: *const *const TautTensorInfo,
    pub input_count: usize,
    pub outputs: *const *const TautTensorInfo,
    pub output_count: usize,
    pub weights: *const *const TautTensorInfo,
    pub weight_count: usize,
    pub ranges: *const *const TautShapeRange,
    pub range_count: usize,
    pub states: *const *const TautState,
    pub state_count: usize,
    pub targets: *const *const ::std::os::raw::c_char,
    pub target_count: usize,
    pub precision: TautPrecision,
    pub is_stripped: i32,
    pub watchables: *const *const TautTensorInfo,
    pub watchable_count: usize,
    pub ranks: i32,
    pub optional_inputs: *const *const TautTensorInfo,
    pub optional_input_count: usize,
}
impl Default for TautDescription {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct TautBytes {
    pub struct_size: usize,
    pub data: *const ::std::os::raw::c_void,
    pub bytes: usize,
}
impl Default for TautBytes {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub const TAUT_PLUGIN_TEXT: i32 = -1;
pub const TAUT_PLUGIN_BOOL: i32 = 0;
pub const TAUT_PLUGIN_INT8: i32 = 1;
pub const TAUT_PLUGIN_UINT8: i32 = 2;
pub const TAUT_PLUGIN_INT16: i32 = 3;
pub const TAUT_PLUGIN_UINT16: i32 = 4;
pub const TAUT_PLUGIN_INT32: i32 = 5;
pub const TAUT_PLUGIN_UINT32: i32 = 6;
pub const TAUT_PLUGIN_INT64: i32 = 7;
pub const TAUT_PLUGIN_UINT64: i32 = 8;
pub const TAUT_PLUGIN_FLOAT16: i32 = 9;
pub const TAUT_PLUGIN_BFLOAT16: i32 = 10;
pub const TAUT_PLUGIN_FLOAT32: i32 = 11;
pub const TAUT_PLUGIN_FLOAT64: i32 = 12;
pub const TAUT_PLUGIN_CPU: i32 = 0;
pub const TAUT_PLUGIN_CUDA: i32 = 1;
#[repr(C)]
pub struct TautPluginTensor {
    pub type_: i32,
    pub rank: i32,
    pub shape: *const i64,
    pub data: *mut ::std::os::raw::c_void,
}
impl Default for TautPluginTensor {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
pub struct TautPluginField {
    pub name: *const ::std::os::raw::c_char,
    pub value: TautPluginTensor,
}
impl Default for TautPluginField {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type TautPluginSize = i32;
pub const TAUT_PLUGIN_ADD: i32 = 0;
pub const TAUT_PLUGIN_SUBTRACT: i32 = 1;
pub const TAUT_PLUGIN_MULTIPLY: i32 = 2;
pub const TAUT_PLUGIN_DIVIDE: i32 = 3;
pub const TAUT_PLUGIN_MIN: i32 = 4;
pub const TAUT_PLUGIN_MAX: i32 = 5;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct TautPluginSizes {
    pub constant: ::std::option::Option<
        unsafe extern "C" fn(self_: *mut TautPluginSizes, value: i64) -> TautPluginSize,
    >,
    pub combine: ::std::option::Option<
        unsafe extern "C" fn(
            self_: *mut TautPluginSizes,
            operation: i32,
            a: TautPluginSize,
            b: TautPluginSize,
        ) -> TautPluginSize,
    >,
    pub is_constant: ::std::option::Option<
        unsafe extern "C" fn(
            self_: *mut TautPluginSizes,
            size: TautPluginSize,
            value: *mut i64,
        ) -> i32,
    >,
    pub require_equal: ::std::option::Option<
        unsafe extern "C" fn(
            self_: *mut TautPluginSizes,
            a: TautPluginSize,
            b: TautPluginSize,
            rule: *const ::std::os::raw::c_char,
        ),
    >,
}
#[repr(C)]
pub struct TautPluginSignature {
    pub type_: i32,
    pub rank: i32,
    pub shape: [TautPluginSize; 8usize],
    pub alias: i32,
}
impl Default for TautPluginSignature {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
pub struct TautPluginCall {
    pub device: i32,
    pub candidate: i32,
    pub input_count: i32,
    pub output_count: i32,
    pub inputs: *const TautPluginTensor,
    pub outputs: *const TautPluginTensor,
    pub workspace: *mut ::std::os::raw::c_void,
    pub stream: *mut ::std::os::raw::c_void,
    pub threads: i32,
}
impl Default for TautPluginCall {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
pub struct TautPlugin {
    pub interface_version: i32,
    pub name: *const ::std::os::raw::c_char,
    pub version: i32,
    pub source: *const ::std::os::raw::c_char,
    pub user: *mut ::std::os::raw::c_void,
    pub create: ::std::option::Option<
        unsafe extern "C" fn(
            user: *mut ::std::os::raw::c_void,
            fields: *const TautPluginField,
            field_count: i32,
            instance: *mut *mut ::std::os::raw::c_void,
        ) -> *const ::std::os::raw::c_char,
    >,
    pub destroy: ::std::option::Option<unsafe extern "C" fn(instance: *mut ::std::os::raw::c_void)>,
    pub describe: ::std::option::Option<
        unsafe extern "C" fn(
            instance: *const ::std::os::raw::c_void,
            sizes: *mut TautPluginSizes,
            inputs: *const TautPluginSignature,
            input_count: i32,
            outputs: *mut TautPluginSignature,
            output_count: i32,
        ) -> *const ::std::os::raw::c_char,
    >,
    pub candidates: ::std::option::Option<
        unsafe extern "C" fn(instance: *const ::std::os::raw::c_void, device: i32) -> i32,
    >,
    pub workspace_bytes: ::std::option::Option<
        unsafe extern "C" fn(
            instance: *const ::std::os::raw::c_void,
            call: *const TautPluginCall,
            bytes: *mut i64,
        ) -> *const ::std::os::raw::c_char,
    >,
    pub run: ::std::option::Option<
        unsafe extern "C" fn(
            instance: *const ::std::os::raw::c_void,
            call: *const TautPluginCall,
        ) -> *const ::std::os::raw::c_char,
    >,
    pub waits: i32,
}
impl Default for TautPlugin {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
extern "C" {
    pub fn taut_version() -> *const ::std::os::raw::c_char;
}
extern "C" {
    pub fn taut_last_error() -> *const ::std::os::raw::c_char;
}
extern "C" {
    pub fn taut_free(made: *const ::std::os::raw::c_void);
}
pub const TAUT_VERBOSE: i32 = 0;
pub const TAUT_INFO: i32 = 1;
pub const TAUT_WARNING: i32 = 2;
extern "C" {
    pub fn taut_set_logger(
        log: ::std::option::Option<
            unsafe extern "C" fn(
                user: *mut ::std::os::raw::c_void,
                severity: i32,
                message: *const ::std::os::raw::c_char,
            ),
        >,
        user: *mut ::std::os::raw::c_void,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_register_plugin(plugin: *const TautPlugin) -> TautStatus;
}
extern "C" {
    pub fn taut_load_plugins(path: *const ::std::os::raw::c_char) -> TautStatus;
}
extern "C" {
    pub fn taut_device_parse(
        text: *const ::std::os::raw::c_char,
        device: *mut TautDevice,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_device_query(device: TautDevice, made: *mut *const TautDeviceInfo) -> TautStatus;
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct TautBuffer {
    _unused: [u8; 0],
}
extern "C" {
    pub fn taut_buffer_create(
        device: TautDevice,
        bytes: i64,
        buffer: *mut *mut TautBuffer,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_buffer_destroy(buffer: *mut TautBuffer);
}
extern "C" {
    pub fn taut_buffer_data(buffer: *const TautBuffer) -> *mut ::std::os::raw::c_void;
}
extern "C" {
    pub fn taut_buffer_upload(
        buffer: *mut TautBuffer,
        host: *const ::std::os::raw::c_void,
        bytes: i64,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_buffer_download(
        buffer: *const TautBuffer,
        host: *mut ::std::os::raw::c_void,
        bytes: i64,
    ) -> TautStatus;
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct TautStream {
    _unused: [u8; 0],
}
extern "C" {
    pub fn taut_stream_create(device: TautDevice, stream: *mut *mut TautStream) -> TautStatus;
}
extern "C" {
    pub fn taut_stream_destroy(stream: *mut TautStream);
}
extern "C" {
    pub fn taut_stream_handle(stream: *const TautStream) -> *mut ::std::os::raw::c_void;
}
extern "C" {
    pub fn taut_stream_copy(
        stream: *const TautStream,
        to: *mut ::std::os::raw::c_void,
        from: *const ::std::os::raw::c_void,
        bytes: i64,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_stream_synchronize(stream: *const TautStream) -> TautStatus;
}
extern "C" {
    pub fn taut_stream_submit_job(
        stream: *const TautStream,
        job: ::std::option::Option<unsafe extern "C" fn(user: *mut ::std::os::raw::c_void)>,
        user: *mut ::std::os::raw::c_void,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_storage_bytes(type_: TautDataType, count: i64, bytes: *mut i64) -> TautStatus;
}
extern "C" {
    pub fn taut_tensor_cast(
        tensor: *const TautTensor,
        type_: TautDataType,
        made: *mut *const TautTensor,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_sequence_pack(
        tensors: *const TautTensor,
        count: usize,
        type_: TautDataType,
        rank: usize,
        made: *mut *const TautTensorList,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_sequence_unpack(
        elements: *const TautTensor,
        shapes: *const TautTensor,
        made: *mut *const TautTensorList,
    ) -> TautStatus;
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct TautPlan {
    _unused: [u8; 0],
}
extern "C" {
    pub fn taut_plan_load(
        path: *const ::std::os::raw::c_char,
        plan: *mut *mut TautPlan,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_plan_deserialize(
        data: *const ::std::os::raw::c_void,
        bytes: usize,
        plan: *mut *mut TautPlan,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_plan_destroy(plan: *mut TautPlan);
}
extern "C" {
    pub fn taut_plan_save(plan: *const TautPlan, path: *const ::std::os::raw::c_char)
        -> TautStatus;
}
extern "C" {
    pub fn taut_plan_serialize(plan: *const TautPlan, made: *mut *const TautBytes) -> TautStatus;
}
extern "C" {
    pub fn taut_plan_describe(
        plan: *const TautPlan,
        made: *mut *const TautDescription,
    ) -> TautStatus;
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct TautAllocator {
    pub struct_size: usize,
    pub allocate: ::std::option::Option<
        unsafe extern "C" fn(
            user: *mut ::std::os::raw::c_void,
            bytes: i64,
        ) -> *mut ::std::os::raw::c_void,
    >,
    pub deallocate: ::std::option::Option<
        unsafe extern "C" fn(
            user: *mut ::std::os::raw::c_void,
            memory: *mut ::std::os::raw::c_void,
            bytes: i64,
        ),
    >,
    pub user: *mut ::std::os::raw::c_void,
}
impl Default for TautAllocator {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct TautEngineOptions {
    pub struct_size: usize,
    pub allocator: *const TautAllocator,
    pub weight_budget: *const ::std::os::raw::c_char,
}
impl Default for TautEngineOptions {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct TautEngine {
    _unused: [u8; 0],
}
extern "C" {
    pub fn taut_engine_create(
        plan: *const TautPlan,
        device: TautDevice,
        options: *const TautEngineOptions,
        engine: *mut *mut TautEngine,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_engine_destroy(engine: *mut TautEngine);
}
extern "C" {
    pub fn taut_engine_device(engine: *const TautEngine) -> TautDevice;
}
extern "C" {
    pub fn taut_engine_describe(
        engine: *const TautEngine,
        made: *mut *const TautDescription,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_engine_needed_memory_bytes(
        engine: *const TautEngine,
        inputs: *const TautTensor,
        input_count: usize,
        bytes: *mut i64,
    ) -> TautStatus;
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct TautCommunicator {
    _unused: [u8; 0],
}
extern "C" {
    pub fn taut_communicator_world(
        device: *const TautDevice,
        timeout_seconds: f64,
        communicator: *mut *mut TautCommunicator,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_communicator_from_nccl(
        nccl: *mut ::std::os::raw::c_void,
        device: TautDevice,
        timeout_seconds: f64,
        communicator: *mut *mut TautCommunicator,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_communicator_from_mpi(
        mpi: i32,
        timeout_seconds: f64,
        communicator: *mut *mut TautCommunicator,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_communicator_destroy(communicator: *mut TautCommunicator);
}
extern "C" {
    pub fn taut_communicator_rank(communicator: *const TautCommunicator) -> i32;
}
extern "C" {
    pub fn taut_communicator_size(communicator: *const TautCommunicator) -> i32;
}
extern "C" {
    pub fn taut_communicator_device(communicator: *const TautCommunicator) -> TautDevice;
}
#[repr(C)]
pub struct TautContextOptions {
    pub struct_size: usize,
    pub threads: i32,
    pub no_cuda_graphs: i32,
    pub nvtx: i32,
    pub allocator: *const TautAllocator,
    pub allocate_output: ::std::option::Option<
        unsafe extern "C" fn(
            user: *mut ::std::os::raw::c_void,
            name: *const ::std::os::raw::c_char,
            shape: *const i64,
            rank: usize,
            bytes: i64,
        ) -> *mut ::std::os::raw::c_void,
    >,
    pub user: *mut ::std::os::raw::c_void,
}
impl Default for TautContextOptions {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
pub struct TautStepTime {
    pub struct_size: usize,
    pub step: i32,
    pub operations: *const ::std::os::raw::c_char,
    pub kernel: *const ::std::os::raw::c_char,
    pub nodes: *const *const ::std::os::raw::c_char,
    pub node_count: usize,
    pub milliseconds: f64,
}
impl Default for TautStepTime {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct TautContext {
    _unused: [u8; 0],
}
extern "C" {
    pub fn taut_context_create(
        engine: *const TautEngine,
        options: *const TautContextOptions,
        context: *mut *mut TautContext,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_context_destroy(context: *mut TautContext);
}
extern "C" {
    pub fn taut_context_run(
        context: *mut TautContext,
        inputs: *const TautTensor,
        input_count: usize,
        made: *mut *const TautTensorList,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_context_bind(context: *mut TautContext, tensor: *const TautTensor) -> TautStatus;
}
extern "C" {
    pub fn taut_context_bind_state(
        context: *mut TautContext,
        storage: *const TautTensor,
        length: i64,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_context_unbind(context: *mut TautContext) -> TautStatus;
}
extern "C" {
    pub fn taut_context_output_shape(
        context: *mut TautContext,
        name: *const ::std::os::raw::c_char,
        shape: *mut i64,
        rank: usize,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_context_output(
        context: *mut TautContext,
        name: *const ::std::os::raw::c_char,
        made: *mut *const TautTensor,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_context_prepare(context: *mut TautContext) -> TautStatus;
}
extern "C" {
    pub fn taut_context_stream(context: *const TautContext) -> *mut ::std::os::raw::c_void;
}
extern "C" {
    pub fn taut_context_enqueue(
        context: *mut TautContext,
        stream: *mut ::std::os::raw::c_void,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_context_execute(
        context: *mut TautContext,
        stream: *mut ::std::os::raw::c_void,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_context_synchronize(context: *mut TautContext) -> TautStatus;
}
extern "C" {
    pub fn taut_context_check(context: *mut TautContext) -> TautStatus;
}
extern "C" {
    pub fn taut_context_submit(
        context: *mut TautContext,
        stream: *mut ::std::os::raw::c_void,
        done: ::std::option::Option<
            unsafe extern "C" fn(
                user: *mut ::std::os::raw::c_void,
                status: TautStatus,
                message: *const ::std::os::raw::c_char,
            ),
        >,
        user: *mut ::std::os::raw::c_void,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_context_submit_job(
        context: *mut TautContext,
        job: ::std::option::Option<unsafe extern "C" fn(user: *mut ::std::os::raw::c_void)>,
        user: *mut ::std::os::raw::c_void,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_context_set_communicator(
        context: *mut TautContext,
        communicator: *const TautCommunicator,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_context_set_profile(context: *mut TautContext, number: i32) -> TautStatus;
}
extern "C" {
    pub fn taut_context_profile(context: *mut TautContext, number: *mut i32) -> TautStatus;
}
extern "C" {
    pub fn taut_context_memory_bytes(context: *const TautContext, bytes: *mut i64) -> TautStatus;
}
extern "C" {
    pub fn taut_context_needed_memory_bytes(
        context: *mut TautContext,
        bytes: *mut i64,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_context_fit_memory(context: *mut TautContext) -> TautStatus;
}
extern "C" {
    pub fn taut_context_set_memory(
        context: *mut TautContext,
        memory: *mut ::std::os::raw::c_void,
        bytes: i64,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_context_set_profiler(
        context: *mut TautContext,
        profiler: ::std::option::Option<
            unsafe extern "C" fn(user: *mut ::std::os::raw::c_void, time: *const TautStepTime),
        >,
        user: *mut ::std::os::raw::c_void,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_context_set_watcher(
        context: *mut TautContext,
        watcher: ::std::option::Option<
            unsafe extern "C" fn(user: *mut ::std::os::raw::c_void, tensor: *const TautTensor),
        >,
        user: *mut ::std::os::raw::c_void,
        names: *const *const ::std::os::raw::c_char,
        name_count: usize,
    ) -> TautStatus;
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct TautNetwork {
    _unused: [u8; 0],
}
extern "C" {
    pub fn taut_network_create(network: *mut *mut TautNetwork) -> TautStatus;
}
extern "C" {
    pub fn taut_network_read_onnx(
        path: *const ::std::os::raw::c_char,
        network: *mut *mut TautNetwork,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_network_parse_onnx(
        data: *const ::std::os::raw::c_void,
        bytes: usize,
        network: *mut *mut TautNetwork,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_network_destroy(network: *mut TautNetwork);
}
extern "C" {
    pub fn taut_network_describe(
        network: *const TautNetwork,
        made: *mut *const TautDescription,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_network_info(
        network: *const TautNetwork,
        value: *const ::std::os::raw::c_char,
        made: *mut *const TautTensorInfo,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_network_add_input(
        network: *mut TautNetwork,
        input: *const TautTensorInfo,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_network_add_constant(
        network: *mut TautNetwork,
        tensor: *const TautTensor,
        value: *mut *const ::std::os::raw::c_char,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_network_mark_output(
        network: *mut TautNetwork,
        value: *const ::std::os::raw::c_char,
        name: *const ::std::os::raw::c_char,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_network_set_outputs(
        network: *mut TautNetwork,
        names: *const *const ::std::os::raw::c_char,
        count: usize,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_network_mark_all_outputs(network: *mut TautNetwork) -> TautStatus;
}
extern "C" {
    pub fn taut_network_unmark_output(
        network: *mut TautNetwork,
        name: *const ::std::os::raw::c_char,
    ) -> TautStatus;
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct TautWindow {
    pub struct_size: usize,
    pub rank: usize,
    pub strides: *const i64,
    pub padding: *const i64,
    pub padding_after: *const i64,
    pub dilations: *const i64,
}
impl Default for TautWindow {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub const TAUT_RELU: i32 = 0;
pub const TAUT_SIGMOID: i32 = 1;
pub const TAUT_TANH: i32 = 2;
pub const TAUT_GELU: i32 = 3;
pub const TAUT_GELU_TANH: i32 = 4;
pub const TAUT_SILU: i32 = 5;
pub const TAUT_ADD: i32 = 0;
pub const TAUT_SUBTRACT: i32 = 1;
pub const TAUT_MULTIPLY: i32 = 2;
pub const TAUT_DIVIDE: i32 = 3;
pub const TAUT_MINIMUM: i32 = 4;
pub const TAUT_MAXIMUM: i32 = 5;
pub const TAUT_POWER: i32 = 6;
pub const TAUT_POOLING_MAX: i32 = 0;
pub const TAUT_POOLING_AVERAGE: i32 = 1;
extern "C" {
    pub fn taut_network_add_convolution(
        network: *mut TautNetwork,
        input: *const ::std::os::raw::c_char,
        weights: *const ::std::os::raw::c_char,
        bias: *const ::std::os::raw::c_char,
        window: *const TautWindow,
        groups: i64,
        value: *mut *const ::std::os::raw::c_char,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_network_add_pooling(
        network: *mut TautNetwork,
        input: *const ::std::os::raw::c_char,
        kind: i32,
        size: *const i64,
        rank: usize,
        window: *const TautWindow,
        value: *mut *const ::std::os::raw::c_char,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_network_add_matrix_multiply(
        network: *mut TautNetwork,
        left: *const ::std::os::raw::c_char,
        right: *const ::std::os::raw::c_char,
        value: *mut *const ::std::os::raw::c_char,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_network_add_element_wise(
        network: *mut TautNetwork,
        left: *const ::std::os::raw::c_char,
        right: *const ::std::os::raw::c_char,
        operation: i32,
        value: *mut *const ::std::os::raw::c_char,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_network_add_activation(
        network: *mut TautNetwork,
        input: *const ::std::os::raw::c_char,
        kind: i32,
        value: *mut *const ::std::os::raw::c_char,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_network_add_softmax(
        network: *mut TautNetwork,
        input: *const ::std::os::raw::c_char,
        axis: i64,
        value: *mut *const ::std::os::raw::c_char,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_network_add_layer_normalization(
        network: *mut TautNetwork,
        input: *const ::std::os::raw::c_char,
        scale: *const ::std::os::raw::c_char,
        bias: *const ::std::os::raw::c_char,
        axis: i64,
        epsilon: f64,
        value: *mut *const ::std::os::raw::c_char,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_network_add_reshape(
        network: *mut TautNetwork,
        input: *const ::std::os::raw::c_char,
        shape: *const i64,
        rank: usize,
        value: *mut *const ::std::os::raw::c_char,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_network_add_transpose(
        network: *mut TautNetwork,
        input: *const ::std::os::raw::c_char,
        order: *const i64,
        rank: usize,
        value: *mut *const ::std::os::raw::c_char,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_network_add_concatenation(
        network: *mut TautNetwork,
        inputs: *const *const ::std::os::raw::c_char,
        input_count: usize,
        axis: i64,
        value: *mut *const ::std::os::raw::c_char,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_network_add_gather(
        network: *mut TautNetwork,
        data: *const ::std::os::raw::c_char,
        indices: *const ::std::os::raw::c_char,
        axis: i64,
        value: *mut *const ::std::os::raw::c_char,
    ) -> TautStatus;
}
pub const TAUT_COLLECTIVE_ALL_REDUCE: i32 = 0;
pub const TAUT_COLLECTIVE_ALL_GATHER: i32 = 1;
pub const TAUT_COLLECTIVE_REDUCE_SCATTER: i32 = 2;
pub const TAUT_COLLECTIVE_BROADCAST: i32 = 3;
pub const TAUT_COLLECTIVE_REDUCE: i32 = 4;
pub const TAUT_COLLECTIVE_GATHER: i32 = 5;
pub const TAUT_COLLECTIVE_SCATTER: i32 = 6;
pub const TAUT_COLLECTIVE_ALL_TO_ALL: i32 = 7;
pub const TAUT_REDUCTION_SUM: i32 = 0;
pub const TAUT_REDUCTION_MEAN: i32 = 1;
pub const TAUT_REDUCTION_PRODUCT: i32 = 2;
pub const TAUT_REDUCTION_MIN: i32 = 3;
pub const TAUT_REDUCTION_MAX: i32 = 4;
extern "C" {
    pub fn taut_network_set_ranks(network: *mut TautNetwork, count: i32) -> TautStatus;
}
extern "C" {
    pub fn taut_network_add_collective(
        network: *mut TautNetwork,
        input: *const ::std::os::raw::c_char,
        kind: i32,
        reduction: i32,
        axis: i64,
        root: i32,
        value: *mut *const ::std::os::raw::c_char,
    ) -> TautStatus;
}
pub const TAUT_ATTRIBUTE_INTEGER: i32 = 0;
pub const TAUT_ATTRIBUTE_REAL: i32 = 1;
pub const TAUT_ATTRIBUTE_TEXT: i32 = 2;
pub const TAUT_ATTRIBUTE_INTEGERS: i32 = 3;
pub const TAUT_ATTRIBUTE_REALS: i32 = 4;
pub const TAUT_ATTRIBUTE_TENSOR: i32 = 5;
pub const TAUT_ATTRIBUTE_TEXTS: i32 = 6;
#[repr(C)]
pub struct TautAttribute {
    pub struct_size: usize,
    pub name: *const ::std::os::raw::c_char,
    pub kind: i32,
    pub data: *const ::std::os::raw::c_void,
    pub count: usize,
}
impl Default for TautAttribute {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
extern "C" {
    pub fn taut_network_add_operator(
        network: *mut TautNetwork,
        type_: *const ::std::os::raw::c_char,
        inputs: *const *const ::std::os::raw::c_char,
        input_count: usize,
        attributes: *const TautAttribute,
        attribute_count: usize,
        values: *mut *const ::std::os::raw::c_char,
        value_count: usize,
    ) -> TautStatus;
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct TautPartitionOptions {
    pub struct_size: usize,
    pub excluded: *const *const ::std::os::raw::c_char,
    pub excluded_count: usize,
    pub weights: *const TautTensor,
    pub weight_count: usize,
}
impl Default for TautPartitionOptions {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct TautNodeSupport {
    pub struct_size: usize,
    pub name: *const ::std::os::raw::c_char,
    pub type_: *const ::std::os::raw::c_char,
    pub reason: *const ::std::os::raw::c_char,
}
impl Default for TautNodeSupport {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct TautSubgraph {
    pub struct_size: usize,
    pub nodes: *const i32,
    pub node_count: usize,
    pub inputs: *const *const ::std::os::raw::c_char,
    pub input_count: usize,
    pub outputs: *const *const ::std::os::raw::c_char,
    pub output_count: usize,
}
impl Default for TautSubgraph {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct TautPartitionDescription {
    pub struct_size: usize,
    pub nodes: *const *const TautNodeSupport,
    pub node_count: usize,
    pub subgraphs: *const *const TautSubgraph,
    pub subgraph_count: usize,
}
impl Default for TautPartitionDescription {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct TautPartition {
    _unused: [u8; 0],
}
extern "C" {
    pub fn taut_partition_read_onnx(
        path: *const ::std::os::raw::c_char,
        options: *const TautPartitionOptions,
        partition: *mut *mut TautPartition,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_partition_parse_onnx(
        data: *const ::std::os::raw::c_void,
        bytes: usize,
        options: *const TautPartitionOptions,
        partition: *mut *mut TautPartition,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_partition_destroy(partition: *mut TautPartition);
}
extern "C" {
    pub fn taut_partition_describe(
        partition: *const TautPartition,
        made: *mut *const TautPartitionDescription,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_partition_network(
        partition: *const TautPartition,
        subgraph: i32,
        network: *mut *mut TautNetwork,
    ) -> TautStatus;
}
pub const TAUT_EFFORT_NORMAL: i32 = 0;
pub const TAUT_EFFORT_QUICK: i32 = 1;
pub const TAUT_EFFORT_THOROUGH: i32 = 2;
pub const TAUT_CALIBRATION_MAX: i32 = 0;
pub const TAUT_CALIBRATION_PERCENTILE: i32 = 1;
pub const TAUT_CALIBRATION_ENTROPY: i32 = 2;
#[repr(C)]
pub struct TautPrecisionOverride {
    pub struct_size: usize,
    pub nodes: *const ::std::os::raw::c_char,
    pub precision: TautPrecision,
}
impl Default for TautPrecisionOverride {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
pub struct TautCalibration {
    pub struct_size: usize,
    pub next_batch: ::std::option::Option<
        unsafe extern "C" fn(
            user: *mut ::std::os::raw::c_void,
            tensors: *mut *const TautTensor,
        ) -> i64,
    >,
    pub user: *mut ::std::os::raw::c_void,
    pub method: i32,
    pub no_smoothing: i32,
    pub percentile: f64,
    pub cache: *const ::std::os::raw::c_char,
    pub max_error: f64,
}
impl Default for TautCalibration {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
pub struct TautBuilderConfig {
    pub struct_size: usize,
    pub precision: TautPrecision,
    pub effort: i32,
    pub io_type: TautDataType,
    pub weight_type: TautDataType,
    pub ranges: *const TautShapeRange,
    pub range_count: usize,
    pub timing_cache: *const ::std::os::raw::c_char,
    pub targets: *const *const ::std::os::raw::c_char,
    pub target_count: usize,
    pub no_vendor_libraries: i32,
    pub no_hopper_kernels: i32,
    pub threads: i32,
    pub refittable: i32,
    pub progress: ::std::option::Option<
        unsafe extern "C" fn(
            user: *mut ::std::os::raw::c_void,
            phase: *const ::std::os::raw::c_char,
            done: i64,
            total: i64,
        ) -> i32,
    >,
    pub user: *mut ::std::os::raw::c_void,
    pub precision_overrides: *const TautPrecisionOverride,
    pub precision_override_count: usize,
    pub calibration: *const TautCalibration,
    pub workspace_limit: *const i64,
    pub states: *const TautState,
    pub state_count: usize,
    pub zero_padded_outputs: i32,
}
impl Default for TautBuilderConfig {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
extern "C" {
    pub fn taut_build(
        device: TautDevice,
        network: *const TautNetwork,
        config: *const TautBuilderConfig,
        plan: *mut *mut TautPlan,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_retarget(
        device: TautDevice,
        plan: *const TautPlan,
        config: *const TautBuilderConfig,
        retargeted: *mut *mut TautPlan,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_merge_timing_cache(
        from: *const ::std::os::raw::c_char,
        into: *const ::std::os::raw::c_char,
        copied: *mut i32,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_plan_refit(
        plan: *const TautPlan,
        weights: *const TautTensor,
        weight_count: usize,
        refitted: *mut *mut TautPlan,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_plan_refit_from(
        plan: *const TautPlan,
        network: *const TautNetwork,
        refitted: *mut *mut TautPlan,
    ) -> TautStatus;
}
extern "C" {
    pub fn taut_plan_strip_weights(
        plan: *const TautPlan,
        stripped: *mut *mut TautPlan,
    ) -> TautStatus;
}
