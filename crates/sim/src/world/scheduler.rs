//! Runs the tokio runtimes and the blocking jobs of all processes, one step at a time.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use promises::operation::Time;
use tokio::runtime::{Builder, Handle, Runtime};

use crate::world::os;
use crate::world::process::{Process, Threads};
use crate::world::state::World;

/// Each step takes this long, so that a task which never waits cannot stop the clock.
const STEP_TIME: Duration = Duration::from_micros(2);

pub struct Scheduler {
    world: Arc<World>,
    /// The runners that were added during the present step.
    added: Mutex<Vec<Runner>>,
}

enum Runner {
    Network,
    Jobs(Arc<Process>),
    /// The runtime of the clients and the nemesis has no owner.
    Tasks {
        runtime: Box<Runtime>,
        owner: Option<(Arc<Process>, Threads)>,
        parked_until: Time,
    },
}

impl Scheduler {
    pub fn new(world: Arc<World>) -> Self {
        Self { world, added: vec![Runner::Network].into() }
    }

    /// Returns the runtimes `clients` and `raft` of the process. They are dropped when it ends.
    pub fn add_process(&self, process: &Arc<Process>) -> io::Result<(Handle, Handle)> {
        self.added.lock().push(Runner::Jobs(process.clone()));
        let add = |threads| self.add_runtime(Some((process.clone(), threads)));
        Ok((add(Threads::Clients)?, add(Threads::Raft)?))
    }

    /// Returns when `main` has, or after the first violation.
    pub fn run(&self, main: impl Future<Output = ()> + Send + 'static) -> io::Result<()> {
        let (main, world) = (self.add_runtime(None)?.spawn(main), &*self.world);
        let (mut runners, mut due_times) = (Vec::new(), Vec::new());
        while !main.is_finished() && world.trace.record().violations.is_empty() {
            runners.append(&mut self.added.lock());
            runners.retain(|runner| runner.process().is_none_or(|process| process.is_alive()));
            due_times.clear();
            due_times.extend(runners.iter().map(|runner| runner.due(world)));
            let earliest = due_times.iter().copied().min().filter(|due| *due < Time::MAX);
            os::advance_to(earliest.ok_or_else(|| io::Error::other("all tasks wait for ever"))?);

            let now = os::now();
            let mut ready = due_times.iter().enumerate().filter(|(_, due)| **due <= now);
            if let Some((index, _)) = ready.nth(world.below(ready.clone().count())) {
                world.trace.add(index);
                world.trace.record().running = runners[index].process().map(|process| process.node);
                runners[index].step(world);
            }
            os::advance_to(now + STEP_TIME);
        }
        // The process is about to exit, and stopping the nodes would only add to the trace.
        std::mem::forget(runners);
        Ok(())
    }

    fn add_runtime(&self, owner: Option<(Arc<Process>, Threads)>) -> io::Result<Handle> {
        let mut builder = Builder::new_current_thread();
        let runtime = Box::new(builder.enable_all().event_interval(self.world.plan.tasks_per_step).build()?);
        let handle = runtime.handle().clone();
        self.added.lock().push(Runner::Tasks { runtime, owner, parked_until: Time::ZERO });
        Ok(handle)
    }
}

impl Runner {
    fn process(&self) -> Option<&Process> {
        match self {
            Self::Jobs(process) | Self::Tasks { owner: Some((process, _)), .. } => Some(process),
            _ => None,
        }
    }

    fn due(&self, world: &World) -> Time {
        match self {
            Self::Network => world.events.due(),
            Self::Jobs(process) => process.jobs.due().max(process.held_until(Threads::Blocking)),
            Self::Tasks { runtime, owner, parked_until } => {
                // A task that is woken from outside its runtime goes into the global queue.
                let due = if runtime.metrics().global_queue_depth() > 0 { Time::ZERO } else { *parked_until };
                owner.as_ref().map_or(due, |(process, threads)| due.max(process.held_until(*threads)))
            }
        }
    }

    fn step(&mut self, world: &World) {
        match self {
            Self::Network => world.events.run_next(),
            Self::Jobs(process) => process.jobs.run_next(),
            Self::Tasks { runtime, parked_until, .. } => *parked_until = os::run_until_parked(runtime),
        }
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        if let Self::Jobs(process) = self {
            process.jobs.clear();
        }
    }
}
