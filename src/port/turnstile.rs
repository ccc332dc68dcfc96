//! A lock whose wait has a deadline and ends on a signal.

use std::collections::VecDeque;

use super::sync::{Arc, Lock};
use crate::error::{Error, Result};
use crate::time::Time;
use crate::transport::Bell;

#[derive(Default)]
pub struct Turnstile<B>(Lock<State<B>>);

#[derive(Default)]
struct State<B> {
    is_taken: bool,
    waiting: VecDeque<Arc<B>>,
}

pub struct Turn<'a, B: Bell>(&'a Turnstile<B>);

impl<B: Bell> State<B> {
    fn call_next(&mut self) {
        if let Some(bell) = self.waiting.pop_front() {
            bell.ring();
        }
    }
}

impl<B: Bell> Turnstile<B> {
    pub fn enter(&self, deadline: Time, now: impl Fn() -> Time) -> Result<Turn<'_, B>> {
        let mut state = self.0.lock();
        while state.is_taken {
            let timeout_ms = deadline.poll_timeout(now());
            if timeout_ms == 0 {
                return Err(Error::NotYet);
            }
            let bell = Arc::new(B::default());
            state.waiting.push_back(Arc::clone(&bell));
            drop(state);
            let slept = bell.sleep(timeout_ms);
            state = self.0.lock();
            state.waiting.retain(|waiting| !Arc::ptr_eq(waiting, &bell));
            // The call may have been for this thread, which now leaves.
            slept.inspect_err(|_| state.call_next())?;
        }
        state.is_taken = true;
        Ok(Turn(self))
    }

    pub fn is_taken(&self) -> bool {
        self.0.lock().is_taken
    }
}

impl<B: Bell> Drop for Turn<'_, B> {
    fn drop(&mut self) {
        let mut state = self.0.0.lock();
        state.is_taken = false;
        state.call_next();
    }
}
