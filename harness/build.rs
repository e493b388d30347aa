fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../proto/nacos.proto");
    let schema = protox::compile(["nacos.proto"], ["../proto"])?;
    Ok(tonic_prost_build::configure().build_server(false).compile_fds(schema)?)
}
