// Plans for moving data, as public structures that own their layouts.
#include "api/layout/handle.h"
#include "layout/conversion.h"

static TransferOptions read_options(const tegula_transfer_options *given) {
  if (!given) return (TransferOptions){0};
  return (TransferOptions){
      given->element_bits,    given->vector_bits,  given->may_load_matrix,     given->may_store_matrix,
      given->must_use_shared, given->buffer_bytes, given->keeps_writer_vector, 0};
}

// Does nothing once `status` holds a failure.
static tegula_layout *publish(const Layout *value, tegula_status **status) {
  tegula_layout *layout = NULL;
  if (!*status) *status = handle_publish(*value, &layout);
  return layout;
}

static tegula_shared_access write_access(const SharedAccess *access, tegula_status **status) {
  tegula_shared_access written = {.kind = (tegula_access_kind)access->kind,
                                  .width = access->width,
                                  .count = access->count,
                                  .idle_lanes = access->idle_lanes,
                                  .idle_warps = access->idle_warps,
                                  .idle_blocks = access->idle_blocks,
                                  .conflicts = access->conflicts,
                                  .passes = access->passes};
  written.address = publish(&access->address, status);
  written.registers = publish(&access->registers, status);
  written.slots = publish(&access->slots, status);
  return written;
}

tegula_status *tegula_shared_access_plan(const tegula_layout *distributed, const tegula_layout *shared, bool is_store,
                                         const tegula_transfer_options *options, tegula_shared_access *result) {
  TransferOptions transfer = read_options(options);
  SharedAccess access = access_plan(handle_value(distributed), handle_value(shared), is_store, 1, &transfer);
  tegula_status *status = NULL;
  *result = write_access(&access, &status);
  if (status) tegula_shared_access_release(result);
  return status;
}

void tegula_shared_access_release(tegula_shared_access *access) {
  tegula_layout_destroy(access->address);
  tegula_layout_destroy(access->registers);
  tegula_layout_destroy(access->slots);
  *access = (tegula_shared_access){0};
}

static tegula_register_move write_move(const RegisterMove *move, tegula_status **status) {
  tegula_register_move written = {.swap_count = move->swap_count, .rename = publish(&move->rename, status)};
  for (int i = 0; i < move->swap_count; i++) {
    written.swaps[i].lane_mask = move->swaps[i].lane_mask;
    written.swaps[i].flip = move->swaps[i].flip;
  }
  return written;
}

static tegula_conversion write_shuffles(const Shuffles *shuffles, tegula_status **status) {
  return (tegula_conversion){.method = TEGULA_CONVERT_SHUFFLES,
                             .send = write_move(&shuffles->send, status),
                             .receive = write_move(&shuffles->receive, status),
                             .source_lane = publish(&shuffles->source_lane, status),
                             .pack = shuffles->pack,
                             .shuffle_count = shuffles->shuffle_count,
                             .select_count = shuffles->select_count};
}

static tegula_conversion write_swizzle(const Swizzle *swizzle, tegula_status **status) {
  return (tegula_conversion){.method = TEGULA_CONVERT_SHARED,
                             .shared = publish(&swizzle->shared, status),
                             .vector_bits = swizzle->vector_bits,
                             .bank_bits = swizzle->bank_bits,
                             .segment_bits = swizzle->segment_bits,
                             .round_count = swizzle->round_count,
                             .buffer_bytes = swizzle->buffer_bytes,
                             .crosses_blocks = swizzle->crosses_blocks,
                             .store = write_access(&swizzle->store, status),
                             .load = write_access(&swizzle->load, status)};
}

tegula_status *tegula_conversion_plan(const tegula_layout *source, const tegula_layout *target,
                                      const tegula_transfer_options *options, tegula_conversion *result) {
  TransferOptions transfer = read_options(options);
  Conversion plan = conversion_plan(handle_value(source), handle_value(target), &transfer);
  tegula_status *status = NULL;
  *result = (tegula_conversion){plan.method == CONVERSION_REGISTERS ? TEGULA_CONVERT_REGISTERS : TEGULA_CONVERT_NONE,
                                .rename = NULL};
  switch (plan.method) {
    case CONVERSION_FAILED: status = handle_refuse(plan.failure.error, NULL); break;
    case CONVERSION_NONE:
    case CONVERSION_REGISTERS: result->rename = publish(&plan.rename, &status); break;
    case CONVERSION_SHUFFLES: *result = write_shuffles(&plan.shuffles, &status); break;
    case CONVERSION_SHARED: *result = write_swizzle(&plan.swizzle, &status); break;
  }
  if (status) tegula_conversion_release(result);
  return status;
}

void tegula_conversion_release(tegula_conversion *conversion) {
  tegula_layout *layouts[] = {conversion->rename, conversion->send.rename, conversion->receive.rename,
                              conversion->source_lane, conversion->shared};
  for (int i = 0; i < COUNT_OF(layouts); i++) tegula_layout_destroy(layouts[i]);
  tegula_shared_access_release(&conversion->store);
  tegula_shared_access_release(&conversion->load);
  *conversion = (tegula_conversion){0};
}
