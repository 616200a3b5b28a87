"""English words that carry grammar, not a subject."""

_BY_KIND = {
    "determiners": """a an the this that these those all another any both each either every few
        less least many more most much neither no none other others own same several some such""",
    "pronouns": """i me my mine myself we us our ours ourselves you your yours yourself yourselves
        he him his himself she her hers herself it its itself they them their theirs themselves
        one anybody anyone anything everybody everyone everything nobody nothing somebody someone
        something who whoever whom whose what whatever which whichever""",
    "auxiliaries": """am is are was were be been being have has had having do does did doing done
        can cannot could may might must ought shall should will would get gets got""",
    "pieces of contractions": """aren couldn didn doesn don hadn hasn haven isn mustn shouldn wasn
        weren wouldn ll re ve""",
    "prepositions": """about above across after against along among around as at before behind
        below beside besides between beyond by despite down during except for from in inside into
        like of off on onto out outside over per since through throughout till to toward towards
        under until up upon via with within without""",
    "conjunctions": """although and because but if nor or so than though unless whereas whether
        while yet""",
    "adverbs": """again almost already also always anyway anywhere else enough etc even ever
        everywhere hence here how however indeed instead just maybe never not now nowhere often
        once only otherwise perhaps quite rather really sometimes somewhat somewhere still then
        there therefore thus too very well when whenever where wherever why yes""",
}

ENGLISH = frozenset(word for words in _BY_KIND.values() for word in words.split())
