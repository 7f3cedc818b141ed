#include "support/wslay.h"

#include "support/fuzz.h"

#include <link.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <unistd.h>

struct block {
    LIST_ENTRY(block) link;
    max_align_t bytes[];
};

static LIST_HEAD(, block) blocks;

static void *allocate(size_t size)
{
    struct block *block = malloc(sizeof *block + size);
    if (!block)
        return NULL;
    LIST_INSERT_HEAD(&blocks, block, link);
    return block->bytes;
}

static void *allocate_zeroed(size_t count, size_t size)
{
    void *bytes = allocate(count * size);
    return bytes ? memset(bytes, 0, count * size) : NULL;
}

static void release(void *bytes)
{
    if (!bytes)
        return;
    struct block *block = (struct block *)((uint8_t *)bytes - offsetof(struct block, bytes));
    LIST_REMOVE(block, link);
    free(block);
}

size_t wslay_reclaim(void)
{
    size_t count = 0;
    for (struct block *block = LIST_FIRST(&blocks), *next; block; block = next, count++) {
        next = LIST_NEXT(block, link);
        free(block);
    }
    LIST_INIT(&blocks);
    return count;
}

/* NOLINTBEGIN(performance-no-int-to-ptr): ELF gives addresses as integers */

/* glibc has already relocated the addresses in a loaded library's dynamic section. */
static uintptr_t find_entry(const struct link_map *library, int tag)
{
    const Elf64_Dyn *entry = library->l_ld;
    while (entry->d_tag != DT_NULL && entry->d_tag != tag)
        entry++;
    return entry->d_un.d_ptr;
}

static bool redirect(const struct link_map *library, const char *name, uintptr_t function)
{
    const Elf64_Rela *imports = (const Elf64_Rela *)find_entry(library, DT_JMPREL);
    const Elf64_Sym *symbols = (const Elf64_Sym *)find_entry(library, DT_SYMTAB);
    const char *names = (const char *)find_entry(library, DT_STRTAB);
    for (size_t i = 0; i < find_entry(library, DT_PLTRELSZ) / sizeof *imports; i++) {
        if (strcmp(names + symbols[ELF64_R_SYM(imports[i].r_info)].st_name, name) != 0)
            continue;
        uintptr_t slot = library->l_addr + imports[i].r_offset;
        uintptr_t page = slot - slot % (uintptr_t)getpagesize();
        REQUIRE(mprotect((void *)page, 1, PROT_READ | PROT_WRITE) == 0);
        *(uintptr_t *)slot = function;
        return true;
    }
    return false;
}
/* NOLINTEND(performance-no-int-to-ptr) */

void wslay_use_wrapped_heap(void)
{
    static bool is_done;
    if (is_done)
        return;
    is_done = true;
    const struct link_map *library = _r_debug.r_map;
    while (library && !strstr(library->l_name, "/libwslay.so"))
        library = library->l_next;
    REQUIRE(library);
    REQUIRE(redirect(library, "malloc", (uintptr_t)allocate));
    REQUIRE(redirect(library, "free", (uintptr_t)release));
    (void)redirect(library, "calloc", (uintptr_t)allocate_zeroed); /* not every version uses it */
}
