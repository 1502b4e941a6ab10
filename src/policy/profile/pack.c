/* Serializes a loaded profile, for workers and sessions. A session then keeps its profile even if the files
 * change. */
#include "policy/profile/keys.h"

#include "util/codec.h"

static void origin(const struct codec *codec, struct origin *place)
{
    TEXT(place->place), TEXT(place->folder), PLAIN(place->kind);
}

static void text_setting(const struct codec *codec, struct text_setting *setting)
{
    TEXT(setting->value), TEXT(setting->label), origin(codec, &setting->origin);
}

void profile_codec(const struct codec *codec, struct profile *profile)
{
    NAME(profile->name), NAME(profile->source), PLAIN(profile->source_kind);
    LIST(profile->files, codec_name);
    for (const struct key *key = keys; key < keys + key_count; key++) {
        void *field = (char *)profile + key->offset;
        struct number_setting *number = field;
        if (key_storage(key) == STORES_NUMBER)
            PLAIN(number->value), origin(codec, &number->origin);
        else if (key_storage(key) == STORES_TEXT)
            text_setting(codec, field);
        else if (key_storage(key) == STORES_LIST)
            LIST(*(list_setting *)field, text_setting);
    }
}

void profile_pack(const struct profile *profile, struct buffer *out)
{
    profile_codec(&(struct codec){.out = out}, (struct profile *)profile);
}

void profile_unpack(struct profile *profile, struct unpacker *in)
{
    *profile = (struct profile){0};
    profile_codec(&(struct codec){.in = in}, profile);
}
