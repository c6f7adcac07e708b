// A stub of NVML: two GPUs, on buses 0x13 and 0x14, with three NVLinks of which one is down.
#include <stdio.h>
#include <string.h>

enum { OK = 0, INVALID_ARGUMENT = 2 };

typedef struct {
  char legacy[16];
  unsigned domain, bus, device, id, subsystem;
  char text[32];
} Pci;

static const long buses[] = {0x13, 0x14};

int nvmlInit_v2(void) { return OK; }

int nvmlDeviceGetCount_v2(unsigned *count) { return *count = 2, OK; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, const long **gpu) {
  return *gpu = &buses[index], OK;
}

int nvmlDeviceGetPciInfo_v3(const long *gpu, Pci *pci) {
  memset(pci, 0, sizeof *pci);
  return pci->bus = *gpu, OK;
}

int nvmlDeviceGetName(const long *gpu, char *name, unsigned length) {
  return snprintf(name, length, "Model %ld", gpu - buses), OK;
}

int nvmlDeviceGetCudaComputeCapability(const long *gpu, int *major, int *minor) {
  (void)gpu;
  return *major = 8, *minor = 6, OK;
}

int nvmlDeviceGetNvLinkState(const long *gpu, unsigned link, int *isUp) {
  (void)gpu;
  return link > 2 ? INVALID_ARGUMENT : (*isUp = link != 1, OK);
}

int nvmlDeviceGetNvLinkRemotePciInfo_v2(const long *gpu, unsigned link, Pci *pci) {
  (void)link;
  return nvmlDeviceGetPciInfo_v3(&buses[gpu == buses], pci);
}
