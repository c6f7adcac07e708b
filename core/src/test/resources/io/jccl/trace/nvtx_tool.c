// A mock profiler. It attaches as NVTX's injection libraries do, and prints each range.
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

typedef void (*function)(void);

struct callbacks {
  size_t bytes;
  int (*module_table)(int module, function ***table, unsigned *entries);
};

struct versions {
  size_t bytes;
  uint32_t api_version, reserved;
  void (*set_tool_version)(uint32_t version);
};

struct attributes {
  uint16_t version, bytes;
  uint32_t category, color_type, color, payload_type, reserved;
  uint64_t payload;
  uint32_t message_type;
  const char *message;
};

static _Atomic uint64_t last_range = 100;

static const char *create_domain(const char *name) { return name; }

static uint64_t start_range(const char *domain, const struct attributes *range) {
  uint64_t id = ++last_range;
  int valid = range->version == 3 && range->bytes == sizeof *range && range->payload_type == 1 &&
              range->message_type == 1;
  printf("start %s %" PRIu64 " %s %" PRIu64 "\n", domain, id, valid ? range->message : "invalid",
         range->payload);
  fflush(stdout);
  return id;
}

static void end_range(const char *domain, uint64_t id) {
  printf("end %s %" PRIu64 "\n", domain, id);
  fflush(stdout);
}

int InitializeInjectionNvtx2(const void *(*exported)(uint32_t id)) {
  const struct callbacks *callbacks = exported(1);
  const struct versions *versions = exported(3);
  function **table;
  unsigned entries;
  if (callbacks->bytes != sizeof *callbacks || versions->bytes != sizeof *versions ||
      versions->api_version != 3 || exported(2) || callbacks->module_table(99, &table, &entries)) {
    return 0;
  }
  versions->set_tool_version(3);
  for (int module = 1; module <= 6; module++) {
    if (!callbacks->module_table(module, &table, &entries) || table[entries]) return 0;
    for (unsigned entry = 1; entry < entries; entry++) *table[entry] = NULL;
  }
  callbacks->module_table(5, &table, NULL);
  *table[2] = (function)start_range;
  *table[3] = (function)end_range;
  *table[12] = (function)create_domain;
  return 1;
}
