// The ops that stand for instructions of a GPU, whose operands have the sizes that those need.
#include "ir/lanes.h"
#include "ir/verifier.h"

bool verify_copy(Verifier *verifier, const Op *copy) {
  Expr *lanes = assign_lane_count(verifier->context, copy);
  FOR_EACH (store, copy->stores) {
    int64_t bytes = type_bytes(store.target->type) * (lanes ? lanes->value : 1);
    bool copies =
        store.value->opcode == SCALAR_READ || store.value == scalar_bits(verifier->context, store.value->type, 0);
    if (!copies || store.condition || (bytes != 4 && bytes != 8 && bytes != 16))
      return verifier_fail(verifier, "must store reads of 4, 8 or 16 bytes, without a condition");
  }
  return true;
}

// 0 for any other value.
static int64_t register_bytes(const Value *value) {
  return value_is(value, OP_REGISTER) ? value->shape.extents[0]->value * type_bytes(value->type) : 0;
}

bool verify_matrix_load(Verifier *verifier, const Op *load) {
  int64_t total = 0;
  FOR_EACH (operand, load->operands) {
    if (!verify_use(verifier, operand)) return false;
    int64_t bytes = register_bytes(operand);
    if (operand_index ? !bytes || bytes % 4 : bytes)
      return verifier_fail(verifier, "must load from a buffer into registers of whole words");
    total += bytes;
  }
  return verify_expr(verifier, load->expr) &&
         (total == 4 || total == 8 || total == 16 || verifier_fail(verifier, "must load 1, 2 or 4 words"));
}

bool verify_mma(Verifier *verifier, const Op *mma) {
  Value *const *operands = mma->operands.items;
  if (!verify_operands(verifier, mma)) return false;
  if (mma->operands.count != 3 || register_bytes(operands[0]) != 16 || register_bytes(operands[1]) != 16 ||
      register_bytes(operands[2]) != 8)
    return verifier_fail(verifier, "must have registers of 16, 16 and 8 bytes");
  ElementType left = operands[1]->type, right = operands[2]->type;
  bool are_bytes = (left == TYPE_I8 || left == TYPE_U8) && (right == TYPE_I8 || right == TYPE_U8);
  if (!are_bytes && (left != right || (left != TYPE_F16 && left != TYPE_BF16 && left != TYPE_F32)))
    return verifier_fail(verifier, "cannot multiply %s by %s", type_info[left].spelling, type_info[right].spelling);
  return verify_type(verifier, "the sum", are_bytes ? TYPE_I32 : TYPE_F32, operands[0]->type);
}
