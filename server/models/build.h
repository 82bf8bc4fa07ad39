// Turns what is stored of a model into the model that is served.
#pragma once

#include "server/store/model_source.h"

BuildModel build_model;
