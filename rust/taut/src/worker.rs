use std::fmt;
use std::sync::{mpsc, Mutex};

use crate::exit::Busy;
use crate::ffi::lock;
use crate::task::{start_thread, IsWanted, Promise};
use crate::Task;

enum Job<S> {
    Work(Box<dyn FnOnce(&mut S) + Send>),
    End(Busy),
}

/// A thread that owns a subject, and works on it in the order asked. It ends after its last job,
/// and nothing waits for that.
pub(crate) struct Worker<S>(Mutex<mpsc::Sender<Job<S>>>);

impl<S: Send + 'static> Worker<S> {
    pub fn new(name: &str, mut subject: S) -> Self {
        let (sender, jobs) = mpsc::channel();
        start_thread(name, move || {
            for job in jobs {
                match job {
                    Job::Work(work) => work(&mut subject),
                    Job::End(_busy) => return drop(subject),
                }
            }
        });
        Self(Mutex::new(sender))
    }

    pub fn ask<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut S, IsWanted) -> T + Send + 'static,
    ) -> Task<T> {
        let (promise, task) = Promise::new();
        let job = move |subject: &mut S| promise.keep(|is_wanted| work(subject, is_wanted));
        let sent = lock(&self.0).send(Job::Work(Box::new(job)));
        assert!(sent.is_ok(), "a worker's thread has panicked");
        task
    }
}

impl<S> Drop for Worker<S> {
    fn drop(&mut self) {
        let _ = lock(&self.0).send(Job::End(Busy::new()));
    }
}

impl<S> fmt::Debug for Worker<S> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("..")
    }
}
