/* Serializes a loaded profile, for workers and sessions. A session then keeps its profile even if the files
 * change. */
#include "policy/profile/keys.h"

static void pack_origin(struct buffer *out, const struct origin *origin)
{
    pack_text(out, origin->place);
    pack_text(out, origin->folder);
    pack_number(out, origin->kind);
}

static struct origin unpack_origin(struct unpacker *in)
{
    struct origin origin = {.place = unpack_optional_text(in)};
    origin.folder = unpack_optional_text(in);
    origin.kind = (enum origin_kind)unpack_number(in);
    return origin;
}

static void pack_setting(struct buffer *out, const struct text_setting *setting)
{
    pack_text(out, setting->value);
    pack_text(out, setting->label);
    pack_origin(out, &setting->origin);
}

static struct text_setting unpack_setting(struct unpacker *in)
{
    struct text_setting setting = {.value = unpack_optional_text(in)};
    setting.label = unpack_optional_text(in);
    setting.origin = unpack_origin(in);
    return setting;
}

void profile_pack(const struct profile *profile, struct buffer *out)
{
    pack_text(out, profile->name);
    pack_text(out, profile->source);
    pack_number(out, profile->source_kind);
    for (const struct key *key = keys; key < keys + key_count; key++) {
        const void *field = (const char *)profile + key->offset;
        if (key->type <= KEY_CHOICE) {
            const struct number_setting *number = field;
            pack_number(out, number->value);
            pack_origin(out, &number->origin);
        } else if (key->type <= KEY_PATH) {
            pack_setting(out, field);
        } else if (key->type >= KEY_LIST) {
            const list_setting *list = field;
            pack_number(out, list->count);
            FOR_EACH (setting, *list)
                pack_setting(out, setting);
        }
    }
}

void profile_unpack(struct profile *profile, struct unpacker *in)
{
    *profile = (struct profile){.name = unpack_text(in)};
    profile->source = unpack_text(in);
    profile->source_kind = (enum origin_kind)unpack_number(in);
    for (const struct key *key = keys; key < keys + key_count; key++) {
        void *field = (char *)profile + key->offset;
        if (key->type <= KEY_CHOICE) {
            struct number_setting *number = field;
            number->value = unpack_number(in);
            number->origin = unpack_origin(in);
        } else if (key->type <= KEY_PATH) {
            *(struct text_setting *)field = unpack_setting(in);
        } else if (key->type >= KEY_LIST) {
            for (size_t left = unpack_count(in); left; left--)
                PUSH(*(list_setting *)field, unpack_setting(in));
        }
    }
}
