#include "model/abilities.h"

namespace berth {

Abilities own_abilities() {
    return all_codes<Ability>();
}

bool has_ability(const Abilities& abilities, Ability wanted) {
    return contains(abilities, code_of(wanted));
}

Abilities abilities_lacking_from(const Abilities& abilities) {
    Abilities lacking = own_abilities();
    std::erase_if(lacking, [&](const std::string& ability) { return contains(abilities, ability); });
    return lacking;
}

std::optional<Ability> missing_ability(const Abilities& abilities, const Request& request) {
    if (request.needs_input && !has_ability(abilities, Ability::input)) return Ability::input;
    return std::nullopt;
}

}  // namespace berth
