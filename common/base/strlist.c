/* strlist.c - a list of strings that serves as an argv or an environment. */
#include "common/base/strlist.h"
#include "common/base/text.h"

#include <stdlib.h>
#include <string.h>

static void adopt(struct strlist *list, char *item)
{
    list->items = must_grow(list->items, list->count + 1, sizeof(char *));
    list->items[list->count++] = item;
    list->items[list->count] = NULL;
}

void strlist_add(struct strlist *list, const char *item)
{
    adopt(list, must_strdup(item));
}

void strlist_addf(struct strlist *list, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    adopt(list, must_vformat(format, args));
    va_end(args);
}

void strlist_add_all(struct strlist *list, const struct strlist *items)
{
    for (size_t i = 0; i < items->count; i++)
        strlist_add(list, items->items[i]);
}

void strlist_split(struct strlist *list, const char *text, const char *separators)
{
    while (text && *(text += strspn(text, separators))) {
        size_t length = strcspn(text, separators);
        strlist_addf(list, "%.*s", (int)length, text);
        text += length;
    }
}

char *strlist_join(const struct strlist *list, const char *separator)
{
    struct text joined = {0};
    for (size_t i = 0; i < list->count; i++)
        text_printf(&joined, "%s%s", i ? separator : "", list->items[i]);
    return text_take(&joined);
}

long strlist_find(const struct strlist *list, const char *item)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], item) == 0)
            return (long)i;
    return -1;
}

bool strlist_has(const struct strlist *list, const char *item)
{
    return strlist_find(list, item) >= 0;
}

int strlist_compare(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

void strlist_clear(struct strlist *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strlist){0};
}

static const char *value_of(const char *entry, const char *name)
{
    const char *rest = text_after(entry, name);
    return rest && *rest == '=' ? rest + 1 : NULL;
}

const char *env_get(char *const *env, const char *name)
{
    const char *value = NULL;
    for (; env && *env && !value; env++)
        value = value_of(*env, name);
    return value;
}

long env_number(char *const *env, const char *name, long max, long otherwise)
{
    text_to_long(env_get(env, name), 0, max, &otherwise);
    return otherwise;
}

void env_set(struct strlist *env, const char *name, const char *value)
{
    char *entry = value ? must_format("%s=%s", name, value) : NULL;
    size_t kept = 0;
    for (size_t i = 0; i < env->count; i++) {
        if (value_of(env->items[i], name))
            free(env->items[i]);
        else
            env->items[kept++] = env->items[i];
    }
    env->count = kept;
    if (env->items)
        env->items[kept] = NULL;
    if (entry)
        adopt(env, entry);
}
