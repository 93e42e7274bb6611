// Activation functions by name, for the operators of those names and for the attributes of recurrent layers.
#include <strings.h>

#include "import/onnx/operators.h"
#include "ops/activation.h"

typedef struct {
  const char *name;
  Activation defaults;
  const char *alpha_name, *beta_name;  // NULL where it has no such parameter.
} NamedActivation;

static const NamedActivation named_activations[] = {
    {"Affine", {ACTIVATION_AFFINE, 1, 0}, "alpha", "beta"},
    {"Celu", {ACTIVATION_CELU, 1, 0}, "alpha", NULL},
    {"Elu", {ACTIVATION_ELU, 1, 0}, "alpha", NULL},
    {"HardSigmoid", {ACTIVATION_HARD_SIGMOID, 0.2F, 0.5F}, "alpha", "beta"},
    {"HardSwish", {ACTIVATION_HARD_SWISH, 0, 0}, NULL, NULL},
    {"LeakyRelu", {ACTIVATION_LEAKY_RELU, 0.01F, 0}, "alpha", NULL},
    {"Mish", {ACTIVATION_MISH, 0, 0}, NULL, NULL},
    {"Relu", {ACTIVATION_RELU, 0, 0}, NULL, NULL},
    {"ScaledTanh", {ACTIVATION_SCALED_TANH, 1, 1}, "alpha", "beta"},
    {"Selu", {ACTIVATION_SELU, 1.6732632F, 1.050701F}, "alpha", "gamma"},
    {"Sigmoid", {ACTIVATION_SIGMOID, 0, 0}, NULL, NULL},
    {"Softplus", {ACTIVATION_SOFTPLUS, 0, 0}, NULL, NULL},
    {"Softsign", {ACTIVATION_SOFTSIGN, 0, 0}, NULL, NULL},
    {"Swish", {ACTIVATION_SWISH, 1, 0}, "alpha", NULL},
    {"Tanh", {ACTIVATION_TANH, 0, 0}, NULL, NULL},
    {"ThresholdedRelu", {ACTIVATION_THRESHOLDED_RELU, 1, 0}, "alpha", NULL},
};

// Exporters write the names in recurrent layers in either case.
static const NamedActivation *find_activation(Node *node, const char *name) {
  for (int i = 0; i < COUNT_OF(named_activations); i++) {
    if (!strcasecmp(named_activations[i].name, name)) return &named_activations[i];
  }
  return REJECT(node->builder, "expected the name of an activation function, found \"%s\"", name);
}

bool node_named_activation(Node *node, const char *name, Activation *activation) {
  const NamedActivation *named = find_activation(node, name);
  if (named) *activation = named->defaults;
  return named;
}

static Value *import_activation(Node *node) {
  const NamedActivation *named = find_activation(node, node->proto->op_type);
  if (!named) return NULL;
  Activation activation = named->defaults;
  if (named->alpha_name) activation.alpha = node_float(node, named->alpha_name, activation.alpha);
  if (named->beta_name) activation.beta = node_float(node, named->beta_name, activation.beta);
  return tensor_activate(node->builder, activation, node->inputs[0]);
}

static Activation read_gelu(Node *node) {
  bool by_tanh = node_choice(node, "approximate", (const char *[]){"none", "tanh", NULL});
  return (Activation){.kind = by_tanh ? ACTIVATION_GELU_BY_TANH : ACTIVATION_GELU};
}

static Value *import_gelu(Node *node) { return tensor_activate(node->builder, read_gelu(node), node->inputs[0]); }

static Value *import_geglu(Node *node) {
  return tensor_gate(node->builder, read_gelu(node), node->inputs[0], node->inputs[1]);
}

static Value *import_swiglu(Node *node) {
  Activation swish = {ACTIVATION_SWISH, node_float(node, "alpha", 1), 0};
  return tensor_gate(node->builder, swish, node->inputs[0], node->inputs[1]);
}

// Each function that has a parameter takes the next of a list, while that lasts.
static double take_parameter(const AttributeProto *list, int *taken, double fallback) {
  return list && *taken < list->numbers.count ? list->numbers.items[(*taken)++] : fallback;
}

bool node_activations(Node *node, int direction_count, int count, const char *const *defaults,
                      Activation *activations) {
  const AttributeProto *names = node_attribute(node, "activations", ATTRIBUTE_STRINGS);
  const AttributeProto *alphas = node_attribute(node, "activation_alpha", ATTRIBUTE_FLOATS);
  const AttributeProto *betas = node_attribute(node, "activation_beta", ATTRIBUTE_FLOATS);
  int given = names ? names->strings.count : 0, total = direction_count * count, alphas_taken = 0, betas_taken = 0;
  // RNN's own default lists the functions of two directions, so exporters write two for one.
  if (given && given != total && !(count == 1 && given == 2))
    return REJECT(node->builder, "expected %d activations, found %d", total, given);
  for (int i = 0; i < total; i++) {
    const NamedActivation *named = find_activation(node, given ? names->strings.items[i] : defaults[i % count]);
    if (!named) return false;
    activations[i] = named->defaults;
    if (named->alpha_name) activations[i].alpha = take_parameter(alphas, &alphas_taken, named->defaults.alpha);
    if (named->beta_name) activations[i].beta = take_parameter(betas, &betas_taken, named->defaults.beta);
  }
  return true;
}

static const Operator rows[] = {
    {"Celu", 12, 1, 1, 1, ON_FLOAT, 1, import_activation, 0},
    {"Elu", 1, 1, 1, 1, ON_FLOAT, 1, import_activation, 0},
    {"GeGLU", 29, 2, 2, 1, ON_FLOAT, 2, import_geglu, 0},
    {"Gelu", 20, 1, 1, 1, ON_FLOAT, 1, import_gelu, 0},
    {"HardSigmoid", 1, 1, 1, 1, ON_FLOAT, 1, import_activation, 0},
    {"HardSwish", 14, 1, 1, 1, ON_FLOAT, 1, import_activation, 0},
    {"LeakyRelu", 1, 1, 1, 1, ON_FLOAT, 1, import_activation, 0},
    {"Mish", 18, 1, 1, 1, ON_FLOAT, 1, import_activation, 0},
    {"Relu", 1, 1, 1, 1, ON_NUMBER, 1, import_activation, 0},
    {"Selu", 1, 1, 1, 1, ON_FLOAT, 1, import_activation, 0},
    {"Softplus", 1, 1, 1, 1, ON_FLOAT, 1, import_activation, 0},
    {"Softsign", 1, 1, 1, 1, ON_FLOAT, 1, import_activation, 0},
    {"SwiGLU", 28, 2, 2, 1, ON_FLOAT, 2, import_swiglu, 0},
    {"Swish", 24, 1, 1, 1, ON_FLOAT, 1, import_activation, 0},
    {"ThresholdedRelu", 10, 1, 1, 1, ON_FLOAT, 1, import_activation, 0},
};

const OperatorTable onnx_activations_table = {"", "Activations", rows, COUNT_OF(rows)};
