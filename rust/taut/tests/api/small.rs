use std::fmt::Debug;

use taut::*;

pub fn floats<const RANK: usize>(shape: [i64; RANK], elements: &[f32]) -> Tensor {
    Tensor::new(shape, elements.to_vec()).unwrap()
}

pub fn values(tensor: &Tensor) -> &[f32] {
    tensor.as_slice().unwrap()
}

#[track_caller]
pub fn assert_refused<T: Debug>(outcome: Result<T, impl Into<Error>>, message: &str) -> ErrorCode {
    let error = outcome.map_err(Into::into).unwrap_err();
    assert!(error.to_string().contains(message), "{error}");
    error.code()
}

/// y = table[ids] * scale, where the table's row i is (i, -i).
pub fn lookup() -> Network {
    let table: Vec<f32> = (0..100_i8).flat_map(|i| [i.into(), (-i).into()]).collect();
    let mut network = Network::new().unwrap();
    let ids = network.add_input("ids", DataType::Int64, &["n".into()]).unwrap();
    let scale = network.add_input("scale", DataType::Float32, &[]).unwrap();
    let table = network.add_constant(&floats([100, 2], &table), Some("table")).unwrap();
    let rows = network.add_gather(&table, &ids, 0).unwrap();
    let y = network.add_element_wise(&rows, &scale, ElementWise::Multiply).unwrap();
    network.mark_output(&y, "y").unwrap();
    network
}

pub fn lookup_inputs(ids: &[i64], scale: f32) -> [(&'static str, Tensor); 2] {
    let ids = Tensor::new([ids.len() as i64], ids.to_vec()).unwrap();
    [("ids", ids), ("scale", floats([], &[scale]))]
}

/// y = x @ w @ w, where w halves. The middle product needs memory.
pub fn products() -> Network {
    let halving: Vec<f32> = (0..64 * 64).map(|i| if i % 65 == 0 { 0.5 } else { 0.0 }).collect();
    let mut network = Network::new().unwrap();
    let mut y = network.add_input("x", DataType::Float32, &["n".into(), 64.into()]).unwrap();
    let weights = network.add_constant(&floats([64, 64], &halving), None).unwrap();
    for _ in 0..2 {
        y = network.add_matrix_multiply(&y, &weights).unwrap();
        y = network.add_activation(&y, Activation::Relu).unwrap();
    }
    network.mark_output(&y, "y").unwrap();
    network
}

pub fn rows_of_four(rows: i64) -> [(&'static str, Tensor); 1] {
    [("x", floats([rows, 64], &vec![4.0; rows as usize * 64]))]
}

pub fn quick() -> BuilderConfig {
    let mut config = BuilderConfig::default();
    config.effort = Effort::Quick;
    config
}

pub fn builder() -> Builder {
    Builder::new(Device::auto())
}

pub fn load(plan: &Plan) -> Engine {
    Engine::new(plan, Device::auto()).wait().unwrap()
}

pub fn engine(network: Network) -> Engine {
    load(&builder().build(network, quick()).wait().unwrap())
}

pub fn run<const N: usize>(engine: &Engine, inputs: [(&str, Tensor); N]) -> Tensors {
    engine.create_context().unwrap().run(inputs).wait().unwrap()
}

pub fn uploaded<const N: usize>(stream: &Stream, inputs: [(&str, Tensor); N]) -> Bindings {
    inputs.map(|(name, tensor)| (name, stream.upload(tensor).wait().unwrap())).into()
}

pub fn downloaded(stream: &Stream, bindings: &mut Bindings, name: &str) -> Tensor {
    let (tensor, buffer) = stream.download(bindings.remove(name).unwrap()).wait().unwrap();
    bindings.insert(name, buffer);
    tensor
}
