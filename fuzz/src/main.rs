//! Joins a target to libFuzzer.

use std::collections::BTreeSet;
use std::ffi::{CString, c_char, c_int, c_uint};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fs, io, ptr, slice};

use clap::Parser;
use fuzz::{Target, json};

/// libFuzzer ignores a longer word.
const WORD_BYTES: usize = 64;

static TARGET: OnceLock<Target> = OnceLock::new();

#[derive(Parser)]
struct Args {
    target: Target,
    /// Write the target's first corpus and its dictionary into this folder, and stop
    #[arg(long)]
    seed: Option<PathBuf>,
    /// libFuzzer's flags, and corpus folders or saved inputs
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    libfuzzer: Vec<String>,
}

unsafe extern "C" {
    fn LLVMFuzzerRunDriver(
        argc: &mut c_int,
        argv: &mut *const *const c_char,
        check: unsafe extern "C" fn(*const u8, usize) -> c_int,
    ) -> c_int;
    fn LLVMFuzzerMutate(data: *mut u8, size: usize, max_size: usize) -> usize;
}

fn main() -> io::Result<()> {
    let args = Args::parse();
    if let Some(folder) = args.seed {
        return seed(args.target, &folder);
    }
    TARGET.get_or_init(|| args.target);
    let words = env::args().take(1).chain(args.libfuzzer).map(CString::new);
    let words = words.collect::<Result<Vec<_>, _>>()?;
    let pointers = words.iter().map(|word| word.as_ptr());
    let pointers: Vec<_> = pointers.chain([ptr::null()]).collect();
    let (mut argc, mut argv) = (words.len() as c_int, pointers.as_ptr());
    // SAFETY: `argv` is a C argument vector of `argc` strings, which outlive the call.
    std::process::exit(unsafe { LLVMFuzzerRunDriver(&mut argc, &mut argv, check) })
}

fn seed(target: Target, folder: &Path) -> io::Result<()> {
    let (seeds, corpus) = (target.seeds(), folder.join("corpus"));
    fs::create_dir_all(&corpus)?;
    for (number, seed) in seeds.iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed)?;
    }
    let words = seeds.iter().flat_map(|seed| seed.split(['"', ',']));
    let words: BTreeSet<_> = words
        .filter(|word| (2..WORD_BYTES).contains(&word.len()))
        .collect();
    let entry = |word: &str| {
        let escaped: String = word.bytes().map(|byte| format!("\\x{byte:02x}")).collect();
        format!("\"{escaped}\"\n")
    };
    fs::write(
        folder.join("dictionary"),
        String::from_iter(words.into_iter().map(entry)),
    )
}

/// A panic cannot leave this function, so it aborts, and libFuzzer saves the input.
unsafe extern "C" fn check(data: *const u8, size: usize) -> c_int {
    // SAFETY: libFuzzer passes an allocation of `size` bytes.
    let input = unsafe { slice::from_raw_parts(data, size) };
    TARGET.wait().check(input);
    0
}

/// Most changes to the bytes of JSON only break its syntax, so three in four keep it.
#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMFuzzerCustomMutator(
    data: *mut u8,
    size: usize,
    max_size: usize,
    seed: c_uint,
) -> usize {
    // SAFETY: libFuzzer passes a buffer of `max_size` bytes, of which `size` are the input.
    let mut input = unsafe { slice::from_raw_parts(data, size) }.to_vec();
    let mut random = fastrand::Rng::with_seed(seed.into());
    let mutant = (random.u8(..4) > 0).then(|| json::mutate(&input, &mut random, mutate_bytes));
    match mutant.flatten().filter(|mutant| mutant.len() <= max_size) {
        Some(mutant) => input = mutant,
        None => mutate_bytes(&mut input, max_size),
    }
    // SAFETY: `input` is no longer than the buffer.
    unsafe { ptr::copy_nonoverlapping(input.as_ptr(), data, input.len()) };
    input.len()
}

fn mutate_bytes(bytes: &mut Vec<u8>, max_size: usize) {
    let size = bytes.len().min(max_size);
    bytes.resize(max_size, 0);
    // SAFETY: the buffer has `max_size` bytes.
    let size = unsafe { LLVMFuzzerMutate(bytes.as_mut_ptr(), size, max_size) };
    bytes.truncate(size);
}
