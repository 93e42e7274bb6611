// The further variants of a model, which runs compile as they need them. Any thread may use the list at any time. It is
// bounded: the variant that has gone unused the longest makes room.
#pragma once

#include "api/demand.h"

typedef struct Variant Variant;

// Keeps what it takes to compile again, apart from the files. Lives in the model's arena, until variants_destroy.
Variants *variants_create(tegula_model *model, const Compilation *first);
// Accepts NULL.
void variants_destroy(Variants *variants);

// Finds or compiles the variant for a run. It is the caller's until variant_release. If its import failed, so does
// this, as often as it is asked but without importing again.
MUST_USE tegula_status *variants_acquire(Variants *variants, const Demand *demand, Variant **variant);
tegula_model *variant_model(const Variant *variant);
// Makes a variant last as long as its model.
void variant_pin(Variant *variant);
void variant_release(Variant *variant);
