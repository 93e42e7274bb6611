// What the readers of declarations (module.c) and of instructions (statement.c) share.
#pragma once

#include "runtime/emulator/lexer.h"
#include "runtime/emulator/module.h"

typedef struct {
  Space space;
  int64_t bytes, alignment;
  bool is_dynamic;             // Shared memory whose size the launch gives.
  const PtxKernel *placed_in;  // A shared, local or parameter variable gets an address in each kernel that uses it.
  uint64_t address;
} PtxVariable;

// A register, a numbered family of them, a variable or a label.
typedef struct {
  int register_bits;
  int family_size;  // Of `%r<10>`.
  int row;          // 0 until the register is first used.
  PtxVariable *variable;
  int instruction;             // That a label stands before.
  LIST(const char *) choices;  // The labels of a `.branchtargets`.
} PtxSymbol;

typedef struct PtxScope {
  struct PtxScope *outer;
  int depth;
  Map names, families, labels;
} PtxScope;

typedef struct {
  const char *label;
  PtxScope *scope;
  int instruction;
} PendingBranch;

typedef struct {
  PtxLexer lexer;
  Arena scratch;
  jmp_buf on_exhaustion;
  PtxModule *module;
  GlobalMemory *memory;
  int architecture;
  int64_t variable_bytes;  // Of those in `memory`.
  PtxScope *scope;
  Map mnemonics;
  // Of the kernel that is being read.
  PtxKernel *kernel;
  Map given_rows;  // Literals and special registers.
  LIST(PendingBranch) branches;
  int64_t dynamic_shared_alignment;
} PtxParser;

// Gives the variable an address in the current kernel, if it has none.
void ptx_place_variable(PtxParser *parser, PtxVariable *variable);
// The bits of a number as an operand or initialiser of that type.
uint64_t ptx_number_as(PtxNumber number, PtxType type);
// A label or an instruction.
void ptx_read_statement(PtxParser *parser);
// Ends the kernel's code, once every label is known.
void ptx_finish_code(PtxParser *parser);
