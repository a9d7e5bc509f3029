// A Vulkan driver for benches/faults.py. It is Mesa's lavapipe until the file $PIQT_LOSE_GPU exists, and then lost.
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef void *(*Lookup)(void *, const char *);
enum { DEVICE_LOST = -4 };

static Lookup real_lookup;
static int (*real_submit)(void *, uint32_t, void *, uint64_t);

static void *lavapipe(const char *name) { return dlsym(dlopen("libvulkan_lvp.so", RTLD_NOW), name); }

static int submit(void *queue, uint32_t count, void *work, uint64_t fence) {
    return access(getenv("PIQT_LOSE_GPU"), F_OK) ? real_submit(queue, count, work, fence) : DEVICE_LOST;
}

static void *device_lookup(void *device, const char *name) {
    void *found = real_lookup(device, name);
    return strcmp(name, "vkQueueSubmit") ? found : (real_submit = found, submit);
}

void *vk_icdGetInstanceProcAddr(void *instance, const char *name) {
    void *found = ((Lookup)lavapipe(__func__))(instance, name);
    return strcmp(name, "vkGetDeviceProcAddr") ? found : (real_lookup = found, device_lookup);
}

int vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t *version) {
    return ((int (*)(uint32_t *))lavapipe(__func__))(version);
}
