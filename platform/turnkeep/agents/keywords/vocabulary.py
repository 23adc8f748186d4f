"""What the analyser knows about particular words."""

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

FUNCTION_WORDS = """
    aber als auch auf aus bei das dass dem den der des die du ein eine einem einen einer es für habe
    haben hat ich ihr im ist kann mein meine mich mir mit nicht oder sich sie sind und viel viele
    von wann warum welche welchem welchen welcher welches wem wen wer werden wie wir wird wo wurde
    zu zum zur diese dieser gab gibt hatte nach noch nur oft sein seine seiner sowie über um unter
    vor waren wurden zwischen

    al cómo con cuál cuáles cuándo cuánta cuántas cuánto cuántos de del dónde él ella en está éste
    fue fueron la las lo los mí para pero por qué quién quiénes se sí su sus tú un una y yo

    à au aux avec ce cette combien dans elle est et il je le les ma mes mon ne nous où pas pour
    pourquoi quand quel quelle qui sont sur une vous

    che chi da di è é em gli não o onde os qual quale quando um uma
    een het hoe ik niet waar wat
    ale care când cărei cărui câte câți ce cine cu cum din este fost în pe și unde
    bir bu hangi hangileridir hangisi hangisidir hangisiydi için ile kaç kaçtı kaçtır kadar kim
    kimdi kimdir kime kimin kimler nasıl neden nedir neler nelerdir nerede nerededir neresidir neydi
    neye neyi neyin niçin niye ve
    bao các của đã đâu được gì khi không là nào nhiêu những và

    а в вы где для зачем и из как какая какие каким какое какой каком когда кто мне мой на не о по
    почему с сколько у чем что это я был была были было каких каков какова каково каковы какого
    какому какую кем кого кому куда откуда чего чему
    από για γιατί είναι η και με να ο ποια ποιες ποιο ποιοι ποιον ποιος πόσα πόσες πόσο πόσοι πότε
    πού πώς σας σε σου την της τι το του ήταν ποιανού ποιας ποιου ποιους ποιων πόση πόσους
    أن أنا أي أين إلى التي الذي على عن في كم كيف لماذا ما ماذا متى من هذا هل هو هي
    أية الى بماذا كان كانت لمن ماهو ماهي
    और कब कहाँ कहां का कितना कितनी कितने किस किसने की के कैसे को कौन क्या क्यों ने पर में मैं यह से है हैं
    किन किसका किसकी किसके किसको किसे कैसा कैसी कौनसा कौनसी कौनसे था थी थे

    为什么 為什麼 什么 什麼 怎么 多少 哪里 哪个 哪些 可以 我的
    ですか ますか ください อะไร ที่ไหน เมื่อไหร่ เมื่อใด อย่างไร เท่าไหร่ เท่าใด ทำไม ใคร กี่ ไหน
"""
"""Of other languages. They are indexed, since one language's particle is another's noun, but count
for little in a query. Question words matter most: being rare in answers, they look telling."""

ALSO_ENGLISH = "ale bao cam care cate chi den die din ella fur hat hoe kim mit pour uber"
"""Listed words that, at least without accents, are also English words or names."""

SMALL_TALK = """
    afternoon ah alright appreciate awesome bye cheers cool day evening fine get give go good
    goodbye great greetings haha hello help hey hi hiya hmm howdy know later let like lol lot many
    maybe morning need nice night nope now oh ok okay one perfect please question really right see
    sorry sounds sure tell thank thanks think thx today want welcome well wow yeah yep yes yo

    actually already always another back come explain first kind last long look make new often still
    stuff take thing things try use used way wonder wondering

    bitte danke guten hallo ja nein tschüss vielen adiós buenas buenos días gracias hola muchas
    bonjour merci salut ciao grazie obrigada obrigado olá bedankt dank hoi mulțumesc merhaba
    ederim teşekkür cảm ơn
    teşekkürler chào xin да здравствуйте нет привет спасибо γεια ευχαριστώ شكرا مرحبا धन्यवाद नमस्ते

    你好 您好 谢谢 謝謝 再见 再見 好的 请问 こんにちは こんばんは おはよう ありがとう ございます
    안녕하세요 감사합니다 สวัสดี ขอบคุณ ครับ ค่ะ
"""
"""Ranked like any other word, but never enough to make a text relevant."""

PARTICLES = "吗嗎呢吧啊呀啦哦嗯哈的是了好对對不行我你您谁誰在有何私僕"
"""Han characters that are about nothing when they stand alone."""

IRREGULAR = """
    become:became begin:began,begun break:broke,broken bring:brought build:built buy:bought
    catch:caught child:children choose:chose,chosen come:came draw:drew,drawn drink:drank,drunk
    drive:drove,driven eat:ate,eaten fall:fell,fallen feed:fed feel:felt fight:fought find:found
    fly:flew,flown foot:feet forget:forgot,forgotten freeze:froze,frozen get:got,gotten
    give:gave,given go:goes,gone,went grow:grew,grown hear:heard hide:hid,hidden hold:held keep:kept
    know:knew,known lead:led lend:lent lose:lost make:made man:men mean:meant meet:met mouse:mice
    pay:paid ride:rode,ridden run:ran say:said see:saw,seen seek:sought sell:sold send:sent
    shoot:shot sing:sang,sung sit:sat sleep:slept speak:spoke,spoken spend:spent stand:stood
    steal:stole,stolen swim:swam,swum take:took,taken teach:taught tell:told think:thought
    throw:threw,thrown tooth:teeth understand:understood wake:woke,woken wear:wore,worn wife:wives
    win:won woman:women write:wrote,written
"""
"""English forms that no stemmer can trace to their word."""
