// One line on standard error that says what the command is doing, and for how long it has run. It appears only on a
// terminal, and only after the first second. Call these from the main thread.
#pragma once

// Without this, or without a terminal, nothing is ever drawn.
void progress_start(void);
// Takes `activity`, which is allocated, escaped, and one line. It is shown until the next call of any of these.
void progress_show(char *activity);
// Erases the line. Call it before writing anything that may reach the terminal.
void progress_hide(void);
void progress_stop(void);
