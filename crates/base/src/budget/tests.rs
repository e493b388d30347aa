use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use futures::FutureExt;
use tokio::time::{Instant, sleep};

use crate::budget::body::BodyReservation;
use crate::budget::call::{Call, WAIT_MAX, check, retry_on_over_budget, take, wait_for};
use crate::budget::shares::{Budget, OverBudget};
use crate::env::Env;

const MIB: usize = 1 << 20;

fn holding(budget: &Budget, bytes: usize) -> Result<Call, OverBudget> {
    let call = Call::new(budget);
    call.take(bytes).map(|()| call)
}

#[test]
fn large_calls_leave_an_eighth_to_small_ones() {
    let budget = Budget::new(&Env::system(), 80 * MIB);
    let large = [40, 30].map(|mib| holding(&budget, mib * MIB).unwrap());
    assert!(holding(&budget, MIB).is_err());
    assert_eq!(std::iter::from_fn(|| holding(&budget, MIB / 2).ok()).collect::<Vec<_>>().len(), 20);
    drop(large);
    assert_eq!(budget.reserved(), 0);
}

#[test]
fn an_oversized_call_runs_beside_listens_but_not_beside_another() {
    let budget = Budget::new(&Env::system(), 80 * MIB);
    let mut listens = budget.for_listens();
    listens.add(30 * MIB).unwrap();
    assert_eq!(listens.add(1), Err(OverBudget));
    let _first = holding(&budget, 500 * MIB).unwrap();
    listens.remove(30 * MIB);
    assert!(holding(&budget, 500 * MIB).is_err());
}

#[tokio::test]
async fn stalled_bodies_leave_memory_for_other_calls() {
    let (budget, mut stalled) = (Budget::new(&Env::system(), 80 * MIB), Vec::new());
    let mut count_admitted = async |bytes| {
        let before = stalled.len();
        for _ in 0..100 {
            let mut body = BodyReservation::of(&Call::new(&budget));
            stalled.extend(body.add(bytes).await.map(|()| body));
        }
        stalled.len() - before
    };
    let admitted = [count_admitted(MIB).await, count_admitted(MIB / 2).await, count_admitted(1000).await];
    assert_eq!(admitted, [20, 10, 100]);
    assert!(holding(&budget, 40 * MIB).is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_call_waits_for_memory_until_its_deadline() {
    let (budget, began) = (Budget::new(&Env::system(), 80 * MIB), Instant::now());
    let other = holding(&budget, 40 * MIB).unwrap();
    let refused = Call::new(&budget);
    assert_eq!(refused.run(WAIT_MAX, wait_for(40 * MIB)).await, Err(OverBudget));
    assert!(refused.was_refused() && began.elapsed() == WAIT_MAX);

    let (waiting, attempts) = (Call::new(&budget), AtomicUsize::new(0));
    let in_two_steps = || async {
        attempts.fetch_add(1, Relaxed);
        take(20 * MIB).and_then(|()| take(20 * MIB))
    };
    let end_the_other = sleep(WAIT_MAX / 2).map(|()| drop(other));
    assert_eq!(
        tokio::join!(waiting.run(WAIT_MAX, retry_on_over_budget(in_two_steps)), end_the_other).0,
        Ok(())
    );
    assert_eq!((attempts.into_inner(), budget.reserved(), waiting.was_refused()), (2, 40 * MIB, false));
}

#[tokio::test]
async fn blocking_work_keeps_its_memory_and_detects_cancellation() {
    let (budget, (resume, paused)) = (Budget::new(&Env::system(), 80 * MIB), std::sync::mpsc::channel());
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let call = holding(&budget, MIB).unwrap();
    let work = crate::blocking::long(move || sender.send(paused.recv().map(|()| check())));
    assert!(call.run(WAIT_MAX, work).now_or_never().is_none());
    drop(call);
    assert_eq!(budget.reserved(), MIB);
    resume.send(()).unwrap();
    assert_eq!(receiver.await, Ok(Ok(Err(OverBudget))));
}
