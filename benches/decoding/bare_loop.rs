//! The ceiling for the engine: the same reading, decoding and resizing on plain threads, each into
//! one buffer of its own, with no order, batches or budget.
//!
//!     bare-loop TRANSFORMS_AS_JSON LIST_OF_PATHS THREADS EPOCHS
//!
//! It prints the samples a second of all epochs but the first.

use std::{
    env, fs,
    io::{Cursor, Read},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
    time::Instant,
};

use anyhow::{Result, bail};
use forkless_core::Rng;
use forkless_vision::{Chain, Channels, Layout, MAX_PIXELS, Source, execute, memory, probe};

fn main() -> Result<()> {
    let [_, transforms, list, threads, epochs] = &env::args().collect::<Vec<_>>()[..] else {
        bail!("usage: bare-loop TRANSFORMS_AS_JSON LIST_OF_PATHS THREADS EPOCHS");
    };
    let chain = Chain::new(serde_json::from_str(transforms)?, Channels::Rgb, None, Layout::Chw)?;
    let list = fs::read_to_string(list)?;
    let paths: Vec<&str> = list.lines().collect();
    let (threads, timed) = (threads.parse()?, paths.len() * (epochs.parse::<usize>()? - 1));

    run(&chain, &paths, paths.len(), threads)?;
    let start = Instant::now();
    run(&chain, &paths, timed, threads)?;
    println!("{}", timed as f64 / start.elapsed().as_secs_f64());
    Ok(())
}

fn run(chain: &Chain, paths: &[&str], samples: usize, threads: usize) -> Result<()> {
    let next = AtomicUsize::new(0);
    let work = || -> Result<()> {
        let (mut file, mut scratch, mut output) = (Vec::new(), Vec::new(), Vec::new());
        for position in
            std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&at| at < samples)
        {
            file.clear();
            fs::File::open(paths[position % paths.len()])?.read_to_end(&mut file)?;
            let header = probe(&mut Cursor::new(&file), file.len() as u64, false, MAX_PIXELS)?;
            let plan = &chain.draw(header.size, 0, &mut Rng::new(position as u64))?[0][0].plan;
            let source = Source::File(&header, &file);
            scratch.resize(memory(source, plan).scratch.max(scratch.len()), 0);
            output.resize(plan.output_bytes(), 0);
            execute(source, plan, &mut scratch, &mut output)?;
        }
        Ok(())
    };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("a worker panicked"))
    })
}
