#include "support/stage.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/files_fixture.h"
#include "target/pim/format/staged_folder.h"

static bool add_text(Stage *stage, const char *name, const char *text) {
  int descriptor = stage_add(stage, name, 0666);
  return descriptor >= 0 && write(descriptor, text, strlen(text)) == (ssize_t)strlen(text) && !close(descriptor);
}

static void write_text(const char *name, const char *text) {
  Stage stage;
  assert_true(stage_begin(&stage, AT_FDCWD, ".") && add_text(&stage, name, text) && stage_place(&stage, name));
  stage_end(&stage);
}

static void kill_after(void (*work)(Context *context), Context *context) {
  pid_t child = fork();
  if (!child) {
    work(context);
    (void)raise(SIGKILL);
  }
  int status;
  assert_int_equal(waitpid(child, &status, 0), child);
  assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

static bool owns_all(const char *name) { return name; }

static void write_half_a_folder(Context *context) {
  StagedFolder *folder = staged_folder_begin(context, "out", (FolderKind){"first", owns_all});
  staged_folder_start_file(folder, "first");
  staged_folder_write(folder, "whole", 5);
  staged_folder_start_file(folder, "second");
}

static void a_killed_writer_of_a_folder_leaves_nothing(void **state) {
  enter_temporary_folder(*state);
  int probe = open(".", O_TMPFILE | O_WRONLY, 0600);
  if (probe < 0) skip();
  close(probe);
  kill_after(write_half_a_folder, *state);
  assert_int_equal(count_matches("*") + count_matches(".tegula*"), 0);
}

static void gather_a_file(Context *context) {
  (void)context;
  Stage stage;
  if (!stage_begin(&stage, AT_FDCWD, ".") || !add_text(&stage, "lost", "") || !stage_gather(&stage)) _exit(1);
}

static void the_next_writer_sweeps_after_the_dead_but_not_the_living(void **state) {
  enter_temporary_folder(*state);
  Stage living;
  assert_true(stage_begin(&living, AT_FDCWD, ".") && add_text(&living, "slow", "kept") && stage_gather(&living));
  kill_after(gather_a_file, *state);
  assert_int_equal(count_matches(".tegula*/" STAGE_FILES "/lost"), 1);
  write_text("quick", "first");
  write_text("quick", "second");
  assert_int_equal(count_matches(".tegula*"), 1);
  assert_true(stage_place(&living, "slow"));
  stage_end(&living);
  assert_int_equal(count_matches(".tegula*"), 0);
  assert_string_equal(read_whole_file(*state, "slow", NULL), "kept");
  assert_string_equal(read_whole_file(*state, "quick", NULL), "second");
}

static void a_sweep_deletes_only_staged_files(void **state) {
  enter_temporary_folder(*state);
  kill_after(gather_a_file, *state);
  assert_int_equal(mkdir(".tegula-0/old", 0777), 0);
  write_whole_file(".tegula-0/old/notes", "mine", 4);
  write_text("file", "first");
  write_text("file", "second");
  assert_int_equal(count_matches(".tegula*/*/*"), 1);
  assert_string_equal(read_whole_file(*state, ".tegula-0/old/notes", NULL), "mine");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      IR_TEST(a_killed_writer_of_a_folder_leaves_nothing),
      IR_TEST(the_next_writer_sweeps_after_the_dead_but_not_the_living),
      IR_TEST(a_sweep_deletes_only_staged_files),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
