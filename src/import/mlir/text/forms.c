// A description is a list of items between spaces. A comma may come before any that gives an attribute.
//
//   %             operands
//   {}            an optional dictionary of attributes; `attributes{}` is one with that keyword
//   $name         the value of an attribute; `$name?` is there only if a comma is
//   @name         a symbol
//   keyword=name  an optional `keyword = value`; without a name, the attribute is called as the keyword is
//   &directive    see forms.h
//   :rule         the types, in full or in the shorthand of that rule; `:rule?` is optional
//   other         punctuation, optional with a `?` after it
#include "import/mlir/text/forms.h"

#include <string.h>

typedef struct {
  const char *op, *description;
} Form;

// A name that ends in a dot stands for the other ops of its dialect.
static const Form forms[] = {
    {"builtin.module", "&module"},
    {"func.func", "&function"},
    {"func.call", "@callee ( % ) {} :results"},
    {"func.return", "{} % :operands"},
    {"arith.constant", "&constant"},
    {"arith.", "% {} :same"},
    {"shape.", "% {} :results"},
    {"tensor.cast", "% {} :same"},
    {"tensor.from_elements", "% {} :results"},
    {"util.unfoldable_constant", "&constant"},
    {"util.optimization_barrier", "{} % :pairwise"},
    {"check.expect_eq_const", "(? % $value )? {} :operands?"},
    {"check.expect_almost_eq_const", "(? % $value tolerance= atol= rtol= )? {} :operands?"},
    {"check.expect_close", "% max_ulp_difference= min_ulp_difference= max_ulp_difference= {} :operands"},
    {"check.expect_serialized_eq", "% probe_id= iter=iteration {} :operands"},
    {"check.", "(? % tolerance= atol= rtol= )? {} :operands"},
    {"interpreter.print", "{} % {} :operands"},
    {"interpreter.probe", "% probe_id= {} :same"},
    {"chlo.constant", "&constant"},
    {"chlo.scan", "&scan dimension= attributes{} &region :results"},
    {"chlo.top_k", "( % k= ) {} :results"},
    {"chlo.", "% {} :same"},
    {"stablehlo.broadcast", "% sizes=broadcast_sizes {} :same"},
    {"stablehlo.broadcast_in_dim", "% dims=broadcast_dimensions {} :same"},
    {"stablehlo.cholesky", "% lower= {} :same"},
    {"stablehlo.compare", "$comparison_direction , % $compare_type? {} :same"},
    {"stablehlo.complex", "% {} :complex"},
    {"stablehlo.composite", "$name % &regions {} &regions :results"},
    {"stablehlo.concatenate", "% dim=dimension {} :same"},
    {"stablehlo.constant", "&constant"},
    {"stablehlo.convolution", "( % ) &window {} :same"},
    {"stablehlo.custom_call", "@call_target_name ( % ) {} :results"},
    {"stablehlo.dot", "% precision=precision_config {} :same"},
    {"stablehlo.dot_general", "% &dot {} :same"},
    {"stablehlo.dynamic_broadcast_in_dim", "% dims=broadcast_dimensions {} :same"},
    {"stablehlo.dynamic_conv", "( % ) &window {} :same"},
    {"stablehlo.dynamic_iota", "% dim=iota_dimension {} :same"},
    {"stablehlo.dynamic_slice", "% sizes=slice_sizes {} :same"},
    {"stablehlo.einsum", "% config=einsum_config {} :same"},
    {"stablehlo.fft", "% type=fft_type length=fft_length {} :same"},
    {"stablehlo.get_dimension_size", "% dim=dimension {} :same"},
    {"stablehlo.get_tuple_element", "% [ $index ] {} :same"},
    {"stablehlo.iota", "dim=iota_dimension {} :same"},
    {"stablehlo.optimization_barrier", "{} % (? )? :pairwise"},
    {"stablehlo.pad", "% low=edge_padding_low high=edge_padding_high interior=interior_padding {} :same"},
    {"stablehlo.reduce", "&reduce"},
    {"stablehlo.reduce_precision", "% &format {} :same"},
    {"stablehlo.return", "% {} :operands"},
    {"stablehlo.reverse", "% dims=dimensions {} :same"},
    {"stablehlo.rng", "% distribution=rng_distribution {} :same"},
    {"stablehlo.rng_bit_generator", "% algorithm=rng_algorithm {} :same"},
    {"stablehlo.select", "% {} :select"},
    {"stablehlo.set_dimension_size", "% dim=dimension {} :same"},
    {"stablehlo.slice", "% &ranges {} :same"},
    {"stablehlo.transpose", "% dims=permutation {} :same"},
    {"stablehlo.tuple", "% {} :tuple"},
    {"stablehlo.unary_einsum", "% config=einsum_config {} :same"},
    {"stablehlo.while", "&while"},
    {"stablehlo.", "% {} :same"},
    {"sdy.constant", "&constant"},
    {"sdy.manual_computation", "( % ) in_shardings= out_shardings= manual_axes= &body {} :results"},
    {"sdy.mesh", "@sym_name = &mesh {}"},
    {"sdy.named_computation", "< $name > ( % ) in_shardings= out_shardings= &body {} :results"},
    {"sdy.reshard", "% $sharding {} :same"},
    {"sdy.return", "{} % :operands"},
    {"sdy.sharding_constraint", "% $sharding {} :same"},
    {"sdy.sharding_group", "% group_id= {} :operands"},
    {"sdy.", "&axes % sharding= out_sharding= allowed_direction= {} :same"},
    {"tosa.cond_if", "&cond_if {}"},
    {"tosa.variable", "@sym_name {} &variable"},
    {"tosa.variable_read", "@name {} :results"},
    {"tosa.variable_write", "@name {} , % :operands"},
    {"tosa.while_loop", "&while_loop attributes{}"},
    {"tosa.yield", "% {} :operands"},
    {"tosa.", "% &properties {} :same"},
};

static const struct {
  const char *name;
  Directive *parse;
} directives[] = {
    {"&constant", parse_constant},
    {"&module", parse_module},
    {"&function", parse_func},
    {"&regions", parse_optional_regions},
    {"&window", parse_convolution_window},
    {"&dot", parse_dot_dimensions},
    {"&reduce", parse_reduce},
    {"&format", parse_float_format},
    {"&ranges", parse_slice_ranges},
    {"&while", parse_while},
    {"&body", parse_body},
    {"&region", parse_labelled_region},
    {"&scan", parse_scan_operands},
    {"&mesh", parse_mesh_definition},
    {"&axes", parse_mesh_axes},
    {"&cond_if", parse_tosa_if},
    {"&while_loop", parse_tosa_while},
    {"&variable", parse_tosa_variable},
    {"&properties", parse_tosa_properties},
};

void add_property(Parser *parser, MlirOp *op, const char *name, const MlirAttribute *value) {
  dictionary_add(parser, &op->attributes, parser->lexer.cursor, (MlirEntry){name, value, true});
}

// IREE's checks have no `=`.
bool accept_clause(Lexer *lexer, const char *keyword) {
  Cursor start = lexer->cursor;
  lex_accept(lexer, ",");
  if (!lex_accept(lexer, keyword)) {
    lexer->cursor = start;
    return false;
  }
  lex_accept(lexer, "=");
  return true;
}

void parse_optional_attributes(Parser *parser, MlirOp *op) {
  if (lex_peek(&parser->lexer) == '{' && lex_peek_at(&parser->lexer, 1) != '-') {
    parse_dictionary(parser, &op->attributes, false);
  }
}

void parse_keyword_attributes(Parser *parser, MlirOp *op) {
  if (lex_accept(&parser->lexer, "attributes")) parse_dictionary(parser, &op->attributes, false);
}

// Gives the last type to all the remaining operands.
static MlirTypeList repeat_last(Parser *parser, MlirTypeList types, int count) {
  if (!count) types.count = 0;
  while (types.count < count) LIST_PUSH(parser->arena, &types, types.items[types.count - 1]);
  return types;
}

static MlirTypeList complex_parts(Parser *parser, Cursor place, const MlirType *type) {
  if (!type->is_complex || type->element == TYPE_COUNT) {
    lex_fail(&parser->lexer, place, "expected a tensor of complex numbers, found %s", type->text);
  }
  const MlirType *part = scalar_type_named(parser, type_info[type->element].spelling);
  MlirTypeList types = {0};
  LIST_PUSH(parser->arena, &types, tensor_type_of(parser, part, type->rank, type->extents));
  return repeat_last(parser, types, 2);
}

// The rules for a bare list of types:
//   results   they are the results'
//   operands  they are the operands', or one is that of them all; there is no result
//   pairwise  they are the operands' and the results'
//   same      one is that of every operand and of the result
//   select    the predicate's, then that of the rest
//   complex, tuple  the result's, which implies the operands'
static void apply_shorthand(Parser *parser, MlirOp *op, Slice rule, Cursor place, MlirTypeList types) {
  if (slice_is(rule, ":results") || slice_is(rule, ":pairwise")) {
    if (slice_is(rule, ":pairwise")) check_operand_types(parser, op, place, types);
    add_results(parser, op, types);
    return;
  }
  if (slice_is(rule, ":operands")) {
    bool is_shared = types.count == 1 && op->operands.count && mlir_name_starts_with(op->name, "check.");
    check_operand_types(parser, op, place, is_shared ? repeat_last(parser, types, op->operands.count) : types);
    return;
  }
  int expected = slice_is(rule, ":select") ? 2 : 1;
  if (types.count != expected) {
    lex_fail(&parser->lexer, place, "expected %s or a function type, found %d",
             expected == 1 ? "one type" : "two types", types.count);
  }
  const MlirType *result = types.items[expected - 1];
  check_operand_types(parser, op, place,
                      slice_is(rule, ":tuple")     ? result->members
                      : slice_is(rule, ":complex") ? complex_parts(parser, place, result)
                                                   : repeat_last(parser, types, op->operands.count));
  add_result(parser, op, result);
}

static void parse_op_types(Parser *parser, MlirOp *op, Slice rule, bool is_optional) {
  Lexer *lexer = &parser->lexer;
  is_optional |= !op->operands.count && (slice_is(rule, ":operands") || slice_is(rule, ":pairwise"));
  if (is_optional && lex_peek(lexer) != ':') return;
  lex_expect(lexer, ":");
  // A tosa.yield of nothing is printed with its colon.
  if (is_optional && lex_peek(lexer) == '}') return;
  if (lex_peek(lexer) == '(') {
    parse_signature(parser, op);
    return;
  }
  Cursor place = lexer->cursor;
  MlirTypeList types = parse_types(parser);
  if (lex_accept(lexer, "->") || lex_accept(lexer, "to")) {
    check_operand_types(parser, op, place, types);
    add_results(parser, op, parse_type_group(parser));
  } else {
    apply_shorthand(parser, op, rule, place, types);
  }
}

static void parse_clause(Parser *parser, MlirOp *op, const char *item, const char *equals) {
  const char *keyword = slice_string(parser->arena, (Slice){item, (size_t)(equals - item)});
  if (accept_clause(&parser->lexer, keyword)) {
    add_property(parser, op, equals[1] ? equals + 1 : keyword, parse_untyped_attribute(parser));
  }
}

typedef struct {
  const char *text;
  bool is_optional;
} Item;

typedef LIST(Item) ItemList;

static void parse_item(Parser *parser, MlirOp *op, Item item) {
  Lexer *lexer = &parser->lexer;
  const char *text = item.text, *equals = strchr(text + 1, '=');
  if (text[0] == '%') {
    parse_operands(parser, op);
  } else if (text[0] == '{') {
    parse_optional_attributes(parser, op);
  } else if (strcmp(text, "attributes{}") == 0) {
    parse_keyword_attributes(parser, op);
  } else if (text[0] == '$') {
    if (lex_accept(lexer, ",") || !item.is_optional)
      add_property(parser, op, text + 1, parse_untyped_attribute(parser));
  } else if (text[0] == '@') {
    add_property(parser, op, text + 1, parse_symbol(parser));
  } else if (text[0] == '&') {
    for (int i = 0; i < COUNT_OF(directives); i++)
      if (strcmp(text, directives[i].name) == 0) directives[i].parse(parser, op);
  } else if (text[0] == ':') {
    parse_op_types(parser, op, (Slice){text, strlen(text)}, item.is_optional);
  } else if (equals) {
    parse_clause(parser, op, text, equals);
  } else if (item.is_optional) {
    lex_accept(lexer, text);
  } else {
    lex_expect(lexer, text);
  }
}

static const char *description_of(const char *name) {
  for (int i = 0; i < COUNT_OF(forms); i++) {
    size_t length = strlen(forms[i].op);
    if (strncmp(name, forms[i].op, length + (forms[i].op[length - 1] != '.')) == 0) return forms[i].description;
  }
  return NULL;
}

static ItemList *split_description(Arena *arena, const char *description) {
  ItemList *items = NEW(arena, ItemList);
  for (const char *at = description; *at; at += strspn(at, " ")) {
    size_t length = strcspn(at, " ");
    bool is_optional = at[length - 1] == '?';
    LIST_PUSH(arena, items, (Item){slice_string(arena, (Slice){at, length - is_optional}), is_optional});
    at += length;
  }
  return items;
}

void parse_custom_form(Parser *parser, MlirOp *op, Cursor place) {
  ItemList *items = map_get_named(&parser->forms, op->name);
  if (!items) {
    const char *description = description_of(op->name);
    if (!description) {
      lex_fail(&parser->lexer, place,
               "unsupported operation: expected one of the func, stablehlo, chlo or tosa dialects");
    }
    items = split_description(parser->arena, description);
    map_put_named(parser->arena, &parser->forms, op->name, items);
  }
  FOR_EACH (item, *items) parse_item(parser, op, item);
}
