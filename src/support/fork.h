// Keeps `fork` from copying what another thread has half done, such as a compilation, which holds locks within LLVM.
#pragma once

// A fork in another thread waits until each call of the first has had its call of the second. The first waits for a
// fork that is waiting already, so it comes before any other lock, and never in a task of the thread pool.
void fork_postpone(void);
void fork_allow(void);
