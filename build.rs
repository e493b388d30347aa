fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    tonic_prost_build::configure()
        .bytes(".raftconf.peer.AppendRequest")
        .bytes(".raftconf.peer.ProposeRequest")
        .bytes(".Body")
        .bytes(".Payload")
        .compile_fds(protox::compile(["nacos.proto", "peer.proto"], ["proto"])?)?;

    // A prebuilt RocksDB is a shared library, which the binary must find again when it runs.
    println!("cargo::rerun-if-env-changed=ROCKSDB_LIB_DIR");
    if let Ok(dir) = std::env::var("ROCKSDB_LIB_DIR") {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{dir}");
    }
    Ok(())
}
