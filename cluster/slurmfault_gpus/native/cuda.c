/* libcuda.so.1. It lists the GPUs, and says plainly that it can do no more. */
#include "record.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SUCCESS,
    INVALID_VALUE,
    NOT_INITIALIZED = 3,
    NO_DEVICE = 100,
    INVALID_DEVICE,
    NOT_SUPPORTED = 801,
    UNKNOWN = 999,
};
enum { MULTIPROCESSOR_COUNT = 16, PCI_BUS_ID = 33, CAPABILITY_MAJOR = 75, CAPABILITY_MINOR };

int slurmfault_is_quiet;
static int state = NOT_INITIALIZED, count, indices[MOST_CARDS];

/* One entry of CUDA_VISIBLE_DEVICES: a number, or the start of a UUID. */
static int named(const char *entry, const int own[], int owned)
{
    int position;

    for (position = 0; position < owned && !strncmp(entry, "GPU-", 4); position++)
        if (!strncmp(entry, cards[own[position]].uuid, strcspn(entry, ",")))
            return own[position];
    return sscanf(entry, "%d", &position) == 1 && position >= 0 && position < owned ? own[position] : -1;
}

/* The list ends at its first invalid entry, and is void if it names a GPU twice. */
int slurmfault_visible(int out[MOST_CARDS])
{
    const char *entry = getenv("CUDA_VISIBLE_DEVICES");
    int own[MOST_CARDS], owned = granted(entry ? own : out), found = 0, index;
    uint64_t seen = 0;

    if (!entry)
        return owned > 0 ? owned : 0;
    while ((index = named(entry, own, owned)) >= 0) {
        if (seen >> index & 1)
            return 0;
        seen |= (uint64_t)1 << index;
        out[found++] = index;
        if (!(entry = strchr(entry, ',')))
            break;
        entry++;
    }
    return found;
}

int cuInit(unsigned flags)
{
    if (flags)
        return INVALID_VALUE;
    if (state != NOT_INITIALIZED)
        return state;
    state = (count = slurmfault_visible(indices)) ? SUCCESS : NO_DEVICE;
    for (int device = 0; device < count; device++)
        if (meets_loss(cards + indices[device]))
            state = UNKNOWN;
    return state;
}

static int usable(int device)
{
    return state ? NOT_INITIALIZED : device < 0 || device >= count ? INVALID_DEVICE : SUCCESS;
}

int cuDriverGetVersion(int *out) { *out = CUDA; return SUCCESS; }
int cuDeviceGetCount(int *out) { REQUIRE(usable(0)); *out = count; return SUCCESS; }
int cuDeviceGet(int *out, int device) { return usable(*out = device); }

int cuDeviceGetName(char *out, int size, int device)
{
    REQUIRE(usable(device));
    snprintf(out, size, "%s", cards[indices[device]].name);
    return SUCCESS;
}

int cuDeviceGetUuid(unsigned char out[16], int device)
{
    REQUIRE(usable(device));
    for (const char *digits = cards[indices[device]].uuid + 3; *digits; digits += 2)
        sscanf(digits += *digits == '-', "%2hhx", out++);
    return SUCCESS;
}
ALSO(cuDeviceGetUuid_v2, cuDeviceGetUuid);

int cuDeviceTotalMem_v2(size_t *out, int device)
{
    REQUIRE(usable(device));
    *out = cards[indices[device]].total;
    return SUCCESS;
}

int cuDeviceComputeCapability(int *major, int *minor, int device)
{
    *major = MAJOR;
    *minor = MINOR;
    return usable(device);
}

int cuDeviceGetAttribute(int *out, int attribute, int device)
{
    REQUIRE(usable(device));
    switch (attribute) {
    case MULTIPROCESSOR_COUNT: *out = 108; break;
    case PCI_BUS_ID: *out = indices[device] + 1; break;
    case CAPABILITY_MAJOR: *out = MAJOR; break;
    case CAPABILITY_MINOR: *out = MINOR; break;
    default: *out = 0;
    }
    return SUCCESS;
}

static int words(int status, const char **name, const char **text)
{
#define CASE(constant, meaning) case constant: *name = "CUDA_ERROR_" #constant; *text = meaning; break
    switch (status) {
    case SUCCESS: *name = "CUDA_SUCCESS"; *text = "no error"; break;
    CASE(INVALID_VALUE, "invalid argument");
    CASE(NOT_INITIALIZED, "initialization error");
    CASE(NO_DEVICE, "no CUDA-capable device is detected");
    CASE(INVALID_DEVICE, "invalid device ordinal");
    CASE(NOT_SUPPORTED, "operation not supported");
    CASE(UNKNOWN, "unknown error");
    default: *name = *text = NULL; return INVALID_VALUE;
    }
    return SUCCESS;
}

int cuGetErrorName(int status, const char **out) { const char *text; return words(status, out, &text); }
int cuGetErrorString(int status, const char **out) { const char *name; return words(status, &name, out); }

/* Every program that would run code on a GPU starts with one of these. */
int cuGetProcAddress(void)
{
    static const char what[] = "a program that calls CUDA itself, and not through PyTorch";
    static int has_said;

    if (!slurmfault_is_quiet && !has_said++) {
        FILE *refusals = fopen("/run/slurmfault/gpus/refusals", "ae");

        fprintf(stderr, "slurmfault's simulated GPUs cannot run %s.\n", what);
        if (refusals) {
            fprintf(refusals, "%s\n", what);
            fclose(refusals);
        }
    }
    return NOT_SUPPORTED;
}
ALSO(cuGetProcAddress_v2, cuGetProcAddress);
ALSO(cuGetExportTable, cuGetProcAddress);
ALSO(cuCtxCreate_v2, cuGetProcAddress);
ALSO(cuCtxGetCurrent, cuGetProcAddress);
ALSO(cuDevicePrimaryCtxRetain, cuGetProcAddress);
ALSO(cuMemAlloc_v2, cuGetProcAddress);
ALSO(cuModuleLoad, cuGetProcAddress);
ALSO(cuModuleLoadData, cuGetProcAddress);
ALSO(cuLaunchKernel, cuGetProcAddress);
