/* Writes certificates in the form that Java reads, since it cannot take them as PEM. */
#pragma once

#include "util/buffer.h"

/* A JKS key store that trusts each certificate of the PEM text. It is in the arena. */
struct bytes java_trust_store_of(const char *pem);
