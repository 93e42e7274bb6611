#include "runtime/cores.h"

#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "support/files_fixture.h"

static void write_file(const char *path, const char *text) {
  for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
    char *folder = strndup(path, slash - path);
    mkdir(folder, S_IRWXU);
    free(folder);
  }
  write_whole_file(path, text, strlen(text));
}

static void the_tightest_v2_quota_among_the_ancestors_counts(void **state) {
  enter_temporary_folder(*state);
  write_file("membership", "0::/a/b\n");
  write_file("tree/a/b/cpu.max", "max 100000\n");
  assert_int_equal(cores_in_quota("membership", "tree"), INT_MAX);
  write_file("tree/cpu.max", "800000 100000\n");
  assert_int_equal(cores_in_quota("membership", "tree"), 8);
  write_file("tree/a/cpu.max", "250000 100000\n");
  assert_int_equal(cores_in_quota("membership", "tree"), 3);
}

static void a_v1_quota_is_read_from_the_cpu_controller(void **state) {
  enter_temporary_folder(*state);
  write_file("membership", "3:cpuset:/other\n2:cpu,cpuacct:/mine\n");
  write_file("tree/cpu/other/cpu.cfs_quota_us", "100000\n");
  write_file("tree/cpu/other/cpu.cfs_period_us", "100000\n");
  write_file("tree/cpu/mine/cpu.cfs_quota_us", "-1\n");
  write_file("tree/cpu/mine/cpu.cfs_period_us", "50000\n");
  assert_int_equal(cores_in_quota("membership", "tree"), INT_MAX);
  write_file("tree/cpu/mine/cpu.cfs_quota_us", "100000\n");
  assert_int_equal(cores_in_quota("membership", "tree"), 2);
  assert_int_equal(cores_in_quota("absent", "tree"), INT_MAX);
}

static void affinity_limits_the_cores(void **state) {
  (void)state;
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  assert_int_equal(sched_setaffinity(0, sizeof(one), &one), 0);
  assert_int_equal(cores_available(), 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      IR_TEST(the_tightest_v2_quota_among_the_ancestors_counts),
      IR_TEST(a_v1_quota_is_read_from_the_cpu_controller),
      cmocka_unit_test(affinity_limits_the_cores),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
