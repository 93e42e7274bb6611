// The pointers within plans, for the visitors of snapshots.
#pragma once

#include "runtime/setup.h"
#include "support/snapshot.h"

void snapshot_signature(Snapshot *snapshot, const Signature *signature);
// Without what loading gives it: code, weights and a device.
void snapshot_plan(Snapshot *snapshot, const Plan *plan);
// Its constants keep only their sizes.
void snapshot_setup(Snapshot *snapshot, const Setup *setup);
