#include "import/onnx/functions.h"

#include <string.h>

typedef struct {
  const char *domain, *name, *overload;
} Key;

static uint64_t hash_key(const Key *key) {
  uint64_t hash = hash_combine(hash_bytes(key->domain, strlen(key->domain)), hash_bytes(key->name, strlen(key->name)));
  return hash_combine(hash, hash_bytes(key->overload, strlen(key->overload)));
}

static bool keys_equal(const void *stored, const void *sought) {
  const Key *left = stored, *right = sought;
  return !strcmp(left->name, right->name) && !strcmp(left->domain, right->domain) &&
         !strcmp(left->overload, right->overload);
}

FunctionTable functions_index(Context *context, const ModelProto *model) {
  FunctionTable table = {0};
  for (int i = 0; i < model->functions.count; i++) {
    FunctionProto *function = &model->functions.items[i];
    Key *key = NEW(&context->arena, Key);
    *key = (Key){function->domain, function->graph.name, function->overload};
    map_insert(&context->arena, &table.by_name, hash_key(key), key, keys_equal, function);
  }
  return table;
}

const FunctionProto *functions_find(const FunctionTable *table, const NodeProto *node) {
  Key key = {node->domain, node->op_type, node->overload};
  return table->by_name.count ? map_find(&table->by_name, hash_key(&key), &key, keys_equal) : NULL;
}

int64_t function_opset(const ModelProto *model, const FunctionProto *function, const char *domain) {
  int64_t version = function ? proto_opset(&function->opsets, domain) : 0;
  if (!version) version = proto_opset(&model->opsets, domain);
  return !version && !strcmp(domain, "com.microsoft") ? 1 : version;
}

static const AttributeProto *find_attribute(AttributeList attributes, const char *name) {
  for (int i = 0; i < attributes.count; i++) {
    if (!strcmp(attributes.items[i].name, name)) return &attributes.items[i];
  }
  return NULL;
}

const NodeProto *function_bind_attributes(Arena *arena, const FunctionProto *function, const NodeProto *call,
                                          const NodeProto *node) {
  NodeProto *bound = COPY_ARRAY(arena, NodeProto, node, 1);
  bound->attributes = (AttributeList){.items = NEW_ARRAY(arena, AttributeProto, node->attributes.count)};
  FOR_EACH (attribute, node->attributes) {
    const AttributeProto *given =
        attribute.reference ? find_attribute(call->attributes, attribute.reference) : &attribute;
    if (!given) given = find_attribute(function->defaults, attribute.reference);
    if (!given) continue;
    bound->attributes.items[bound->attributes.count] = *given;
    bound->attributes.items[bound->attributes.count++].name = attribute.name;
  }
  return bound;
}
