"""Words that say nothing about what a text is about."""

ENGLISH = """
    a about above after again against all also am an and any anybody anyone anything are aren't as
    at be because been before being below between both but by can can't cannot could couldn't did
    didn't do does doesn't doing don't down during each either else ever few for from further had
    hadn't has hasn't have haven't having he he'd he'll her here hers herself him himself his how i
    i'd i'll i'm i've if in into is isn't it it'd it'll its itself just me might more most much
    must mustn't my myself neither no nor not of off on once only or other ought our ours ourselves
    out over own same shall shan't she she'd she'll should shouldn't so some somebody someone
    something such than that the their theirs them themselves then there these they they'd they'll
    they're they've this those through to too under until up upon us very was wasn't we we'd we'll
    we're we've were weren't what when where whether which while who whom whose why will with won't
    would wouldn't you you'd you'll you're you've your yours yourself yourselves
"""
"""Never indexed."""

SMALL_TALK = """
    afternoon ah alright appreciate awesome bye cheers cool day evening fine get give go going good
    goodbye got great greetings haha hello help hey hi hiya hmm howdy know later let like lol lot
    many maybe morning need nice night nope now oh ok okay one perfect please question really right
    see sorry sounds sure tell thank thanks think thx today want welcome well wow yeah yep yes yo

    aber auch auf aus bei bitte danke das dass dem den der des die du ein eine einem einen einer
    es für guten habe haben hallo ich ihr ist ja kann mein meine mich mir mit nein nicht oder sich
    sie sind tschüss und von wann warum welche wer wie wir wird wo zu zum zur

    adiós al buenas buenos como con cual cuando de del días donde el ella en esta este gracias hola
    la las lo los mi para pero por que quien se si su sus tu un una y yo

    au aux avec bonjour ce cette dans elle est et il je le les ma merci mes mon ne nous ou pas pour
    quel quelle qui salut sont sur une vous

    che ciao da di e em gli grazie não o obrigada obrigado olá os um uma
    bedankt dank een het hoi ik niet wat
    ce cu din este mulțumesc pe și bir bu için ile merhaba ne teşekkürler ve
    chào của không là và xin

    а в вы да где для здравствуйте и из как когда мне мой на не нет о по привет с спасибо
    у что это я
    από γεια για είναι ευχαριστώ η και με να ο σας σε σου την της τι το του
    أن أنا إلى التي الذي شكرا على عن في كيف ما ماذا مرحبا من هذا هل هو هي
    और का की के को क्या धन्यवाद नमस्ते ने पर में मैं यह से है हैं

    你好 您好 谢谢 謝謝 再见 再見 好的 请问 什么 什麼 怎么 可以 我的 是什
    こんにちは こんばんは おはよう ありがとう ございます ですか ますか ください
    안녕하세요 감사합니다 สวัสดี ขอบคุณ ครับ ค่ะ อะไร
"""
"""Indexed and ranked, since one language's particle is another's noun, but never enough to make a
text relevant."""
