//! Sets up the two allocators of a node: mimalloc for Rust, and that of the C library for RocksDB.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Makes glibc return large blocks to the system when they are freed. Call it before any thread starts.
///
/// By default glibc adapts to keep blocks of up to 32 MiB, in each of eight arenas per core. Reads of large
/// configs would then leave hundreds of MiB resident that no budget counts.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "glibc offers this only as a C function")]
pub fn release_large_blocks() {
    /// RocksDB takes the memory of its write buffers in blocks of half this size, which are worth keeping.
    const LARGE_BYTES: libc::c_int = 2 << 20;
    // SAFETY: `mallopt` takes two integers, and no other thread allocates yet.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGE_BYTES);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * LARGE_BYTES);
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn release_large_blocks() {}
