//! Runs 100,000 compiled tasks on tokio. They await timers and channels, and some are cancelled midway.
//!
//!     cargo run --release --example async_tokio

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use coroc::builder::Type::I64;
use coroc::builder::{Linkage, ModuleBuilder, Signature};
use coroc::{Host, Module, Options};
use tokio::sync::{mpsc, watch};

const TASKS: i64 = 100_000;

/// In Rust, this would be:
///
/// ```text
/// async fn fetch(id) { send(id).await; receive().await }
/// async fn worker(id) { defer!(leave()); sleep(id % 50).await; id * fetch(id).await }
/// ```
fn workers() -> coroc::Result<Module> {
    let mut module = ModuleBuilder::new();
    let sleep = module.declare("sleep", Linkage::Import, &Signature::task(&[I64], None))?;
    let send = module.declare("send", Linkage::Import, &Signature::task(&[I64], None))?;
    let receive = module.declare("receive", Linkage::Import, &Signature::task(&[], Some(I64)))?;
    let leave = module.declare("leave", Linkage::Import, &Signature::function(&[], &[]))?;
    let of_id = Signature::task(&[I64], Some(I64));
    let fetch = module.declare("fetch", Linkage::Local, &of_id)?;
    let worker = module.declare("worker", Linkage::Export, &of_id)?;

    let mut b = module.define(fetch);
    let id = b.param(0);
    b.await_(send, &[id]);
    let factor = b.await_(receive, &[]);
    b.return_(factor.as_slice());
    b.finish()?;

    let mut b = module.define(worker);
    let (id, longest) = (b.param(0), b.iconst(I64, 50));
    b.defer(leave, &[]);
    let milliseconds = b.urem(id, longest);
    b.await_(sleep, &[milliseconds]);
    let factor = b.await_(fetch, &[id]).expect("`fetch` has a result");
    let product = b.imul(id, factor);
    b.return_(&[product]);
    b.finish()?;
    module.finish()
}

fn is_cancelled(id: i64) -> bool {
    id % 10 == 0
}

async fn run() -> Result<(), Box<dyn Error>> {
    static LEFT: AtomicU64 = AtomicU64::new(0);
    let (arrive, mut arrivals) = mpsc::channel::<i64>(1024);
    let (announce, factor) = watch::channel(0_i64);
    let mut host = Host::new();
    host.function("leave", || _ = LEFT.fetch_add(1, Ordering::Relaxed));
    host.task("sleep", |milliseconds: u64| tokio::time::sleep(Duration::from_millis(milliseconds)));
    host.task("send", move |id: i64| {
        let arrive = arrive.clone();
        async move { arrive.send(id).await.expect("the receiver outlives the tasks") }
    });
    host.task("receive", move || {
        let mut factor = factor.clone();
        async move { *factor.wait_for(|&factor| factor != 0).await.expect("so does the sender") }
    });

    let mut options = Options::default();
    options.remarks = true;
    let jit = Arc::new(workers()?.jit(&options, &host)?);
    for remark in &jit.report().remarks {
        println!("{}", remark.message);
    }

    // A handle borrows its code, so each spawned future keeps the code alive.
    let spawn = |id: i64| {
        let jit = jit.clone();
        tokio::spawn(async move {
            // SAFETY: the tasks only do arithmetic and call the host.
            let worker = unsafe { jit.task::<i64, i64>("worker") };
            worker.expect("the signature is right").call(id).await
        })
    };
    let tasks: Vec<_> = (0..TASKS).map(spawn).collect();

    // A task that has arrived is two awaits deep, and cannot finish before the announcement.
    for _ in 0..TASKS {
        let id = arrivals.recv().await.ok_or("the channel closed early")?;
        if is_cancelled(id) {
            tasks[id as usize].abort();
        }
    }
    let (cancelled, running): (Vec<_>, _) = (0..).zip(tasks).partition(|it| is_cancelled(it.0));
    let (cancelled_count, finished_count) = (cancelled.len(), running.len());
    for (_, task) in cancelled {
        assert!(task.await.is_err_and(|error| error.is_cancelled()));
    }
    announce.send(3)?;
    for (id, task) in running {
        assert_eq!(task.await?, 3 * id);
    }

    let left = LEFT.load(Ordering::Relaxed);
    println!("{finished_count} tasks finished and {cancelled_count} were cancelled");
    println!("{left} ran their cleanup");
    assert_eq!(left, TASKS as u64);
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    tokio::runtime::Builder::new_multi_thread().enable_time().build()?.block_on(run())
}

#[test]
fn runs() -> Result<(), Box<dyn Error>> {
    main()
}
