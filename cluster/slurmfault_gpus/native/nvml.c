/* libnvidia-ml.so.1, with the calls that monitors and health checks make. */
#include "record.h"
#include <stdio.h>
#include <string.h>

enum {
    SUCCESS,
    UNINITIALIZED,
    INVALID_ARGUMENT,
    NOT_SUPPORTED,
    NOT_FOUND = 6,
    INSUFFICIENT_SIZE,
    DRIVER_NOT_LOADED = 9,
    GPU_IS_LOST = 15,
};
enum { UNCORRECTED = 1 };

struct memory { uint64_t total, free, used; };
struct memory_v2 { unsigned version; uint64_t total, reserved, free, used; };
struct process { unsigned pid; uint64_t used; unsigned gpu_instance, compute_instance; };
struct pci { char short_id[16]; unsigned domain, bus, device, device_id, subsystem_id; char id[32]; };

static int users, count, indices[MOST_CARDS];

static int position(const struct card *card)
{
    for (int own = 0; own < count; own++)
        if (card == cards + indices[own])
            return own;
    return -1;
}

static int usable(struct card *card)
{
    if (!users)
        return UNINITIALIZED;
    if (position(card) < 0)
        return INVALID_ARGUMENT;
    return meets_loss(card) ? GPU_IS_LOST : SUCCESS;
}

static int text(const char *value, char *out, unsigned size)
{
    return (unsigned)snprintf(out, size, "%s", value) < size ? SUCCESS : INSUFFICIENT_SIZE;
}

static int number(struct card *card, unsigned *out, unsigned value)
{
    REQUIRE(usable(card));
    *out = value;
    return SUCCESS;
}

const char *nvmlErrorString(int status)
{
    switch (status) {
    case SUCCESS: return "Success";
    case UNINITIALIZED: return "Uninitialized";
    case INVALID_ARGUMENT: return "Invalid Argument";
    case NOT_SUPPORTED: return "Not Supported";
    case NOT_FOUND: return "Not Found";
    case INSUFFICIENT_SIZE: return "Insufficient Size";
    case DRIVER_NOT_LOADED: return "Driver Not Loaded";
    case GPU_IS_LOST: return "GPU is lost";
    default: return "Unknown Error";
    }
}

int nvmlInit_v2(void)
{
    if ((count = granted(indices)) < 0)
        return DRIVER_NOT_LOADED;
    users++;
    return SUCCESS;
}
ALSO(nvmlInit, nvmlInit_v2);

int nvmlInitWithFlags(unsigned flags) { (void)flags; return nvmlInit_v2(); }
int nvmlShutdown(void) { return users ? (users--, SUCCESS) : UNINITIALIZED; }
int nvmlSystemGetDriverVersion(char *out, unsigned size) { return text(DRIVER, out, size); }
int nvmlSystemGetNVMLVersion(char *out, unsigned size) { return text("12." DRIVER, out, size); }
int nvmlSystemGetCudaDriverVersion(int *out) { *out = CUDA; return SUCCESS; }
ALSO(nvmlSystemGetCudaDriverVersion_v2, nvmlSystemGetCudaDriverVersion);

int nvmlDeviceGetCount_v2(unsigned *out) { return users ? (*out = count, SUCCESS) : UNINITIALIZED; }
ALSO(nvmlDeviceGetCount, nvmlDeviceGetCount_v2);

int nvmlDeviceGetHandleByIndex_v2(unsigned own, struct card **out)
{
    return usable(*out = own < (unsigned)count ? cards + indices[own] : NULL);
}
ALSO(nvmlDeviceGetHandleByIndex, nvmlDeviceGetHandleByIndex_v2);

int nvmlDeviceGetHandleByUUID(const char *uuid, struct card **out)
{
    for (int own = 0; own < count; own++)
        if (!strcmp(uuid, cards[indices[own]].uuid))
            return nvmlDeviceGetHandleByIndex_v2(own, out);
    return users ? NOT_FOUND : UNINITIALIZED;
}

int nvmlDeviceGetName(struct card *card, char *out, unsigned size)
{
    REQUIRE(usable(card));
    return text(card->name, out, size);
}

int nvmlDeviceGetUUID(struct card *card, char *out, unsigned size)
{
    REQUIRE(usable(card));
    return text(card->uuid, out, size);
}

int nvmlDeviceGetPciInfo_v3(struct card *card, struct pci *out)
{
    REQUIRE(usable(card));
    *out = (struct pci){.bus = card - cards + 1};
    sprintf(out->id, "00000000:%02X:00.0", out->bus & 0xFF);
    return text(out->id + 4, out->short_id, sizeof out->short_id);
}

int nvmlDeviceGetIndex(struct card *card, unsigned *out) { return number(card, out, position(card)); }
int nvmlDeviceGetMinorNumber(struct card *card, unsigned *out) { return number(card, out, card - cards); }
int nvmlDeviceGetComputeMode(struct card *card, unsigned *out) { return number(card, out, 0); }
int nvmlDeviceGetPowerUsage(struct card *card, unsigned *out) { return number(card, out, 50000); }
int nvmlDeviceGetEnforcedPowerLimit(struct card *card, unsigned *out) { return number(card, out, 300000); }
ALSO(nvmlDeviceGetPowerManagementLimit, nvmlDeviceGetEnforcedPowerLimit);

int nvmlDeviceGetTemperature(struct card *card, int sensor, unsigned *out)
{
    (void)sensor;
    return number(card, out, 35);
}

int nvmlDeviceGetCudaComputeCapability(struct card *card, unsigned *major, unsigned *minor)
{
    *minor = MINOR;
    return number(card, major, MAJOR);
}

int nvmlDeviceGetEccMode(struct card *card, unsigned *current, unsigned *pending)
{
    *pending = 1;
    return number(card, current, 1);
}

int nvmlDeviceGetTotalEccErrors(struct card *card, int kind, int counter, uint64_t *out)
{
    (void)counter;
    REQUIRE(usable(card));
    *out = kind == UNCORRECTED ? card->ecc_errors : 0;
    card->felt_ecc_errors += *out > 0;
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo(struct card *card, struct memory *out)
{
    REQUIRE(usable(card));
    uint64_t in_use = used(card);
    *out = (struct memory){card->total, card->total - in_use, in_use};
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo_v2(struct card *card, struct memory_v2 *out)
{
    struct memory plain;

    REQUIRE(nvmlDeviceGetMemoryInfo(card, &plain));
    *out = (struct memory_v2){out->version, plain.total, 0, plain.free, plain.used};
    return SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v3(struct card *card, unsigned *size, struct process *out)
{
    unsigned room = *size;

    REQUIRE(number(card, size, 0));
    for (int slot = 0; slot < SLOTS; slot++)
        if (is_held(card, slot) && (*size)++ < room)
            *out++ = (struct process){card->pids[slot], card->held[slot], ~0u, ~0u};
    return *size > room ? INSUFFICIENT_SIZE : SUCCESS;
}
ALSO(nvmlDeviceGetComputeRunningProcesses_v2, nvmlDeviceGetComputeRunningProcesses_v3);

int nvmlDeviceGetGraphicsRunningProcesses_v3(struct card *card, unsigned *size) { return number(card, size, 0); }
ALSO(nvmlDeviceGetGraphicsRunningProcesses_v2, nvmlDeviceGetGraphicsRunningProcesses_v3);

/* A GPU counts as busy while any process has it open. */
int nvmlDeviceGetUtilizationRates(struct card *card, unsigned rates[2])
{
    unsigned processes = 0;

    nvmlDeviceGetComputeRunningProcesses_v3(card, &processes, NULL);
    rates[1] = 0;
    return number(card, rates, processes ? 100 : 0);
}

/* What a real GPU may lack too, so that programs are ready for this answer. */
int nvmlDeviceGetFanSpeed(struct card *card) { REQUIRE(usable(card)); return NOT_SUPPORTED; }
ALSO(nvmlDeviceGetClockInfo, nvmlDeviceGetFanSpeed);
ALSO(nvmlDeviceGetMaxClockInfo, nvmlDeviceGetFanSpeed);
ALSO(nvmlDeviceGetSerial, nvmlDeviceGetFanSpeed);
ALSO(nvmlDeviceGetMigMode, nvmlDeviceGetFanSpeed);
ALSO(nvmlDeviceGetNvLinkState, nvmlDeviceGetFanSpeed);
ALSO(nvmlDeviceGetEncoderUtilization, nvmlDeviceGetFanSpeed);
ALSO(nvmlDeviceGetDecoderUtilization, nvmlDeviceGetFanSpeed);
ALSO(nvmlDeviceGetPcieThroughput, nvmlDeviceGetFanSpeed);
ALSO(nvmlDeviceGetRemappedRows, nvmlDeviceGetFanSpeed);
ALSO(nvmlDeviceGetRetiredPages, nvmlDeviceGetFanSpeed);
ALSO(nvmlDeviceGetTotalEnergyConsumption, nvmlDeviceGetFanSpeed);
